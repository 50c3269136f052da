# Wake-only-tail takes the first slot, and a session that reconnects gets a later one.
script:
  - a: LISTEN a
  - b: LISTEN b
  - c: LISTEN c
  - w: LISTEN w
  - a: \q
  - a: LISTEN a
  - b: UNLISTEN b
  - b: LISTEN b
  - n: SELECT pg_notify('w', rpad(i::text, 7990, '.')) FROM generate_series(1, 2) AS i
  - n: NOTIFY w, '1'
  - n: SELECT pg_notification_queue_usage()
