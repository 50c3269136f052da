# skip-ranges has room for five, and gives none to another database.
databases: {far: other}
script:
  - idle: LISTEN idle
  - far: LISTEN idle
  - w: LISTEN w
  - n: SELECT pg_notify('w', rpad(i::text, 7990, '.')) FROM generate_series(1, 2) AS i
  - n: SELECT pg_notification_queue_usage()
  - n: SELECT pg_notify('w', rpad(i::text, 7990, '.')) FROM generate_series(1, 2) AS i
  - n: SELECT pg_notification_queue_usage()
  - n: SELECT pg_notify('w', rpad(i::text, 7990, '.')) FROM generate_series(1, 2) AS i
  - n: SELECT pg_notification_queue_usage()
  - n: SELECT pg_notify('w', rpad(i::text, 7990, '.')) FROM generate_series(1, 2) AS i
  - n: SELECT pg_notification_queue_usage()
  - n: SELECT pg_notify('w', rpad(i::text, 7990, '.')) FROM generate_series(1, 2) AS i
  - n: SELECT pg_notification_queue_usage()
  - n: SELECT pg_notify('w', rpad(i::text, 7990, '.')) FROM generate_series(1, 2) AS i
  - n: SELECT pg_notification_queue_usage()
  - n: SELECT pg_notify('w', rpad(i::text, 7990, '.')) FROM generate_series(1, 3) AS i
  - n: SELECT pg_notification_queue_usage()
