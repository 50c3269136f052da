# A map with a cap cannot tell such a channel from one that it has no room for.
databases: {far: other}
script:
  - a: LISTEN a
  - b: LISTEN b
  - c: LISTEN c
  - far: LISTEN a
  - n: SELECT pg_notify('a', rpad(i::text, 7990, '.')) FROM generate_series(1, 1) AS i
  - n: SELECT pg_notify('a', rpad(i::text, 7990, '.')) FROM generate_series(1, 2) AS i
  - n: NOTIFY a
  - n: NOTIFY nobody
  - n: SELECT pg_notify('a', '1'), pg_notify('nobody', '2')
  - b: UNLISTEN b
  - n: NOTIFY b
  - far: NOTIFY c
