"""What every mechanism is made of: protocols, a step machine, models and traces."""
