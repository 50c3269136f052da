"""Generated scripts of whole statements, for the faults that need no race and no model."""
