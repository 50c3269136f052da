"""Applications that use LISTEN/NOTIFY, to run on a throw-away server under a load from pgbench."""
