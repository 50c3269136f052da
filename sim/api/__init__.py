"""What the public functions do."""
