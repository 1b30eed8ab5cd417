"""Files as users bring them: pictures, job files and world descriptions."""
