"""The values that cross midturn's edges: triggers, events, settings and views."""
