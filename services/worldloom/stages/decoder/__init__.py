"""The decoder stage: latents become video packets and low-resolution latents."""
