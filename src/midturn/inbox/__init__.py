"""What frontends call: a desk's inbox, and the floor of all desks."""
