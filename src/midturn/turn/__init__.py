"""Owning a desk, and the life of each of its turns, for any agent loop."""
