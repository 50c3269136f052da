"""Reading a server's logs into findings, and into traffic that can be replayed.

Lines become records (`wrappers`, `files`, `formats`), records become `incidents` and each
connection's messages (`server`, `backend`), and messages become `transactions`. Those are put in
order of time (`spool`) and written for the chosen `window`. What stays open goes into `ranges`.
"""
