"""Results and traces as text, as pictures and as one HTML page."""
