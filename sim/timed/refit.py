"""Forwards to `python -m sim.studies refit`."""

from sim.base.forward import forward

if __name__ == "__main__":
    forward("refit")
