"""The gateway's routes. Each checks its rights, then reads its body, then calls the library."""
