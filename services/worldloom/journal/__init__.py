"""Durable state: a database of worlds and their records, and a store for the records' tensors."""
