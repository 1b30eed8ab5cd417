"""The simulator that pocket learns from, its training and its evaluation."""
