"""Running rules against the logs of an open store, and reading those logs."""
