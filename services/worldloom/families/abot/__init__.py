"""ABot-World: Wan2.2's 5B transformer made causal, with a sliding window, eight keys and five references."""
