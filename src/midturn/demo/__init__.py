"""`midturn demo`: a trading desk with a paper broker, on the real Claude Code CLI."""
