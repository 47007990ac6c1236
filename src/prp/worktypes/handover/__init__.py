"""Taking a test over from another program, and handing one to it."""
