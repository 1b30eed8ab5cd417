"""`make gpu-check`: what only a GPU can prove, with no network and no real weights."""
