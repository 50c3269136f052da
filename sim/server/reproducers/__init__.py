"""Files that show a fault without notifysim: for isolationtester, psql and gdb."""
