"""What backends are told of their sessions: streams of events, and webhooks."""
