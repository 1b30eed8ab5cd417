"""The browser player: a page, and a gateway between it and the public API."""
