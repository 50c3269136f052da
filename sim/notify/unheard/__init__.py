"""Notifications that reach nobody: why each did, and what to change."""
