"""pocket, the built-in model: WorldPlay2's transformer at a small size, with its own autoencoder and text encoder."""
