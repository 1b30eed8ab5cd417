"""Passing words and pictures through a moderation endpoint, before they are stored or shown."""
