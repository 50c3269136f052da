description: >
  The remedy for writers-collapse is batching. Writers keep their NOTIFY back, and so share
  flushes; one more session sends what they have committed every 10 ms, in a transaction that
  flushes nothing. The price: 5 ms of delay on average, and a crash can lose the notifications
  of committed rows.
# Assumed: as in writers-collapse. The listener is there to show the delay.
protocols: [pg18, pg19]
costs: {wal_flush: 1ms}
cores: 8
warmup: 20ms
duration: 150ms
batcher: {every: 10ms}
sessions:
  listener: {setup: LISTEN jobs}
  writers:
    count: 1
    loop: |
      BEGIN;
      INSERT INTO jobs DEFAULT VALUES;
      NOTIFY jobs;
      COMMIT;
sweep: {sessions.writers.count: [1, 8, 32]}
