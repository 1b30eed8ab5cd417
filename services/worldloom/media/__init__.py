"""Video files and streams, without torch."""
