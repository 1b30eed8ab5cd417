"""The encoder's slow work. Pretrained models do it in a process of its own, which yields to the stages."""
