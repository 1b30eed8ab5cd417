"""The router: sessions, admission, placement, pacing and the gRPC services."""
