"""GPU kernels in the Triton language, each with its PyTorch reference."""
