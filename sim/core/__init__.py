"""What every mechanism is made of: designs, a step machine, models and traces."""
