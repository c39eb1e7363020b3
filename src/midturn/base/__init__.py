"""What every layer uses: errors, input checks and task scopes."""
