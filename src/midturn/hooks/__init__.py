"""Claude Code's hook JSON, translated to and from a turn. The SDK and the plugin carry it."""
