"""One world under this router's lease, and the way of its chunks."""
