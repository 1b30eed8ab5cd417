"""Who is calling, and what they may do: API keys, session tokens and quotas."""
