"""The encoder, the denoiser and the decoder. They are the same for every model family."""
