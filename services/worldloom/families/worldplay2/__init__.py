"""WorldPlay2: its architecture, which pocket shares, and the loading of its published checkpoints."""
