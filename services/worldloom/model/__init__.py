"""Networks that belong to no one family: the sound model and the Wan VAE, and downloads from the hub."""
