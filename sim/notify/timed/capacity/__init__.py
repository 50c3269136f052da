"""The highest `speed` at which an open-loop workload is carried.

`probe` runs it at one speed and judges that run, and `search` chooses the speeds. `uncertainty`
says what else the answer could be, and `remedies` lists the changes that are tried beside it.
"""
