"""Forwards to `python -m sim.studies verdicts`, for the aio and csn models."""

from sim.base.forward import forward

if __name__ == "__main__":
    forward("verdicts", "--model=aio", "--model=csn")
