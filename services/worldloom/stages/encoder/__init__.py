"""The encoder stage: prompts and start images become conditioning."""
