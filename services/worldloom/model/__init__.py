"""Networks, memory, samplers and checkpoints: tensors and explicit state in, tensors out."""
