"""Cores, a run queue and locks on simpy. It knows no mechanism."""
