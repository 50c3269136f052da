"""The step machine behind the interface that all mechanisms share: moves and their traces."""
