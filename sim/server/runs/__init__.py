"""Scenarios on a real server: scripts, workloads, and their comparison with a model."""
