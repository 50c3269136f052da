description: >-
  One transaction too large for the queue is refused, and so is every NOTIFY after it,
  though nobody listens. The two changes of docs/findings/full-queue.md let it recover.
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
