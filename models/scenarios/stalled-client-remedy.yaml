description: >
  The remedy for stalled-client: send a key, and leave the data in a table. The backend still
  blocks, as a Unix socket takes only 278 sends however small they are, but the queue behind it
  now fills 70 times more slowly. That only buys time: a client that never resumes still has
  to be disconnected.
# Assumed: as in stalled-client.
protocols: [pg18, pg19]
settings: {max_notify_queue_pages: 256}
duration: 1s
sessions:
  stalled: {setup: LISTEN events, stall: {at: 100ms, for: 700ms}}
  healthy: {setup: LISTEN events}
  writers:
    count: 4
    rate: 2000/s
    loop: |
      \set id random(1, 999999)
      SELECT pg_notify('events', :id::text);
