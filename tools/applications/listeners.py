"""python listeners.py CONNINFO PAUSE_MS CHANNEL...: a connection for each, in one process.

It prints how many notifications it has handled when it is ready, and at each SIGUSR1.
"""

import selectors
import signal
import sys
import time

import psycopg

conninfo, pause, *channels = sys.argv[1:]
handled = 0
selector = selectors.DefaultSelector()
for channel in channels:
    connection = psycopg.connect(conninfo, autocommit=True)
    connection.execute(f"LISTEN {channel}")
    selector.register(connection.fileno(), selectors.EVENT_READ, connection)
signal.signal(signal.SIGUSR1, lambda *_: print(handled, flush=True))
print(handled, flush=True)
while True:
    for key, _ in selector.select():
        key.data.pgconn.consume_input()
        while key.data.pgconn.notifies():
            handled += 1
            if float(pause):
                time.sleep(float(pause) / 1000)
