"""Forwards to `python -m sim.studies csn-figures`."""

from sim.base.forward import forward

if __name__ == "__main__":
    forward("csn-figures")
