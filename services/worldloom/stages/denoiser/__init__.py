"""The denoiser stage: controls and memory become latents."""
