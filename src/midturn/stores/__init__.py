"""Stores append at an expected position, read, and wake readers. They know no policy."""
