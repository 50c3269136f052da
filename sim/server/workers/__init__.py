"""A worker's counterexample with real clients: run by us, or written out for psql."""
