"""Workers that are pods, found through their Services' EndpointSlices."""
