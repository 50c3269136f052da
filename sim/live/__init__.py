"""What a running server shows of LISTEN/NOTIFY, to a role that may only look.

`watch` takes the `samples`. `listeners` and `figures` say what they mean, `findings` what is
wrong, and `scenario` how to simulate that server.
"""
