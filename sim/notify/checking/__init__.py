"""Searching small models of the queue: situations, and how each engine goes through them."""
