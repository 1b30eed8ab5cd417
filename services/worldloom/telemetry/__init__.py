"""Logs, traces and the admin port, for routers and stages alike."""
