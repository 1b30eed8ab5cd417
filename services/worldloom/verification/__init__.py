"""Checking a model against reference vectors."""
