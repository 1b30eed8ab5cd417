"""A serving stack for real-time interactive video world models."""
