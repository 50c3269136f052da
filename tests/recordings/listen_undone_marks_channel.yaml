# A LISTEN that its own transaction undoes still counts as a second listener.
script:
  - a: LISTEN a
  - b: LISTEN b
  - idle: LISTEN idle
  - n: SELECT pg_notify('nobody', rpad(i::text, 7990, '.')) FROM generate_series(1, 2) AS i
  - n: NOTIFY a, '1'
  - b: BEGIN
  - b: LISTEN a
  - b: UNLISTEN a
  - b: COMMIT
  - n: NOTIFY a, '2'
