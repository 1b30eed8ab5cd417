"""One model over several GPUs. Every rank makes the same calls in the same order."""
