"""What the families that descend from Wan share: its files, its text encoder, and a denoiser on the engine."""
