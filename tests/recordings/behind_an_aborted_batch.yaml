# The idle listener stands before entries that nobody announces.
settings: {max_notify_queue_pages: 64}
script:
  - w: LISTEN w
  - idle: LISTEN idle
  - n: SELECT pg_notify('w', rpad(i::text, 7990, '.')) FROM generate_series(1, 3) AS i
  - w: SELECT pg_notify('w', rpad(i::text, 7990, '.')) FROM generate_series(1, 66) AS i
  - n: NOTIFY w, 'refused'
  - n: SELECT pg_notification_queue_usage()
  - n: NOTIFY w, 'after'
  - n: SELECT pg_notification_queue_usage()
  - n: NOTIFY w, 'later'
  - n: SELECT pg_notification_queue_usage()
