# single-listener leaves the session in the map until it unregisters.
script:
  - l: LISTEN a
  - l: LISTEN b
  - l: LISTEN c
  - idle: LISTEN idle
  - n: SELECT pg_notify('nobody', rpad(i::text, 7990, '.')) FROM generate_series(1, 2) AS i
  - l: BEGIN
  - l: UNLISTEN c
  - l: UNLISTEN *
  - l: LISTEN d
  - l: COMMIT
  - n: NOTIFY a, 'stale'
  - n: NOTIFY c, 'unmapped'
  - l: UNLISTEN a
  - n: NOTIFY a, 'still stale'
  - k: LISTEN b
  - n: NOTIFY b, 'second'
  - l: UNLISTEN d
  - n: NOTIFY a, 'unmapped'
