"""PostgreSQL's LISTEN/NOTIFY queue: `model: notify`."""
