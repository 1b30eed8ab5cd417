"""Video on its way to clients: live, replayed or exported."""
