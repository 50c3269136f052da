"""The highest `speed` at which an open-loop workload is carried.

`probe` runs it at one speed and judges that run, `search` chooses the speeds, and `remedies`
lists the changes that are tried beside it.
"""
