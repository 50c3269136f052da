"""Traffic that was imported from a server's log: its file, its keys and its replay."""
