"""The gRPC services: they check each request and hand it to the objects below."""
