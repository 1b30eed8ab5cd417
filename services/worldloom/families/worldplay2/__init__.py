"""The published WorldPlay2 checkpoints: where their files lie and how they load."""
