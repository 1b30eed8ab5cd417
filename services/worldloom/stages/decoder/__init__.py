"""The decoder stage: latents become video packets, sound, and any feedback for the denoiser."""
