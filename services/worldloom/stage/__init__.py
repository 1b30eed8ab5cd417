"""What the three stages have in common."""
