"""Protocols: values made of a few independent choices."""
