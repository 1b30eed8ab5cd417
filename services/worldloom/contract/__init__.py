"""What the router asks of a stage."""
