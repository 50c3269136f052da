"""Forwards to `python -m sim.studies aio-figures`."""

from sim.base.forward import forward

if __name__ == "__main__":
    forward("aio-figures")
