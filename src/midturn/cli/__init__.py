"""The command line: a thin edge over the public API."""
