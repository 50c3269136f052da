"""Searching small models with TLC, exhaustively or at random. It knows no mechanism."""
