"""What model families share: a Wan transformer, its paged attention cache, back ends, ranks and offloading."""
