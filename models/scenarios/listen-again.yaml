description: >
  Each pgbench client repeats a LISTEN, which takes no lock: the cost of bare round trips.
protocols: [pg18, pg19]
profile: m3-max
warmup: 1ms
duration: 15ms
sessions:
  clients:
    count: 8
    loop: |
      LISTEN channel_:client_id;
