"""Stages hosted by Triton Inference Server. `repository/` is the model repository, and a server loads one model."""
