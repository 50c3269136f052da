"""Forwards to `python -m sim.studies results`."""

from sim.base.forward import forward

if __name__ == "__main__":
    forward("results")
