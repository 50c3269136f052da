"""Reading a server's logs into traffic that can be replayed.

Lines become records (`files`, `formats`), records become each connection's messages (`server`,
`connection`), and messages become transactions (`transaction`). Those are put in order of time
(`spool`) and written for the chosen window (`window`).
"""
