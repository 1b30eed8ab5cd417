"""Plain data and rules: settings, prompts, controls and job files."""
