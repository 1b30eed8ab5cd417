"""The workers: their health, their slots, and the calls that worlds make to them."""
