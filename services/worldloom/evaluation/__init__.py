"""Measures that need no simulator and work on any served model, and the report that all measures go into."""
