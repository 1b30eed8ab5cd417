"""Speed and latency, measured through the API as a client sees them."""
