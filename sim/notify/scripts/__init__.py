"""Scripts: one statement at a time, and the system settles after each."""
