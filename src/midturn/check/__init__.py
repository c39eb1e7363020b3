"""`midturn check`: find out whether a model obeys the messages that reach it mid-turn."""
