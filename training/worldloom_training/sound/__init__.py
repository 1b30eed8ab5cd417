"""The simulator that the sound model learns from, its training and its evaluation."""
