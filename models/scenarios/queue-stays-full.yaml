description: >-
  One transaction too large for the queue is refused. So is the next NOTIFY, though nobody
  listens, until someone asks for the queue's usage. The fixed protocols prevent that.
protocols: [pg18, pg19, pg18-fixed, pg19-fixed]
settings: {max_notify_queue_pages: 64}
script:
  - n: SELECT pg_notify('c', repeat('x', 7000) || i) FROM generate_series(1, 65) i
  - n: NOTIFY c
  - m: SELECT pg_notification_queue_usage()
  - n: NOTIFY c
