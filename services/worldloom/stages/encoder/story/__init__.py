"""The encoder's story tasks: speech, captions and characters. Pretrained models do them in a low-priority process."""
