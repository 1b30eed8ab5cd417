"""Renders job files to MP4 files, as a client of the API."""
