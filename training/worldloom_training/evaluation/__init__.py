"""Measuring pocket against its simulator, through the public API."""
