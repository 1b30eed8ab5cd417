"""One stage as several processes, one for each GPU, behind either host."""
