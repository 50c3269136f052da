"""Forwards to `python -m sim.studies`."""

from sim.base.forward import forward

if __name__ == "__main__":
    forward()
