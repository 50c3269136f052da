description: >
  Each pgbench client LISTENs on a channel of its own and UNLISTENs it again.
protocols: [pg18, pg19]
profile: m3-max
warmup: 1ms
duration: 15ms
sessions:
  clients:
    count: 8
    loop: |
      LISTEN channel_:client_id;
      UNLISTEN channel_:client_id;
