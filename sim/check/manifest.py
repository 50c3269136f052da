"""Forwards to `python -m sim.studies verdicts`."""

from sim.base.forward import forward

if __name__ == "__main__":
    forward("verdicts")
