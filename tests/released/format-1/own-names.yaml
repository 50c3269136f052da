description: >-
  One transaction too large for the queue is refused. So is the next NOTIFY, though nobody
  listens, until someone asks for the queue's usage. Two changes to the server would prevent it.
protocols:
  - pg18
  - pg19
  - {base: pg18, name: pg18-fixed, when_full: advance-tail, on_abort: signal}
  - {base: pg19, name: pg19-fixed, when_full: advance-tail, on_abort: signal}
settings: {max_notify_queue_pages: 64}
script:
  - n: SELECT pg_notify('c', repeat('x', 7000) || i) FROM generate_series(1, 65) i
  - n: NOTIFY c
  - m: SELECT pg_notification_queue_usage()
  - n: NOTIFY c
