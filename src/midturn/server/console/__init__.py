"""The console: its pages, and the one route that only they use."""
