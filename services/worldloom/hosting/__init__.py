"""The two hosts of a stage: this process, and Triton Inference Server."""
