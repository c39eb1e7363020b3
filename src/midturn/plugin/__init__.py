"""The Claude Code plugin: midturn's hooks for a CLI that has no Python runner."""
