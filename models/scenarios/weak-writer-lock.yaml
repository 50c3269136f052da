description: >
  What weakening the writer lock gains: transactions that write and NOTIFY share WAL flushes
  again. What each design gives up shows in the verdicts.
# Assumed: the numbers of writers, and a flush of 1 ms.
protocols: [pg18, out-of-order, wal, pg19, pg19-short-lock, pg19-no-lock]
profile: m3-max
costs: {wal_flush: 1ms}
warmup: 10ms
duration: 60ms
sessions:
  listener: {setup: LISTEN jobs}
  writers:
    count: 1
    loop: BEGIN; INSERT INTO jobs DEFAULT VALUES; NOTIFY jobs; COMMIT
sweep: {sessions.writers.count: [1, 8, 32]}
