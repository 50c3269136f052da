"""Traffic that was imported from a server's log: its file, and its keys in a scenario."""
