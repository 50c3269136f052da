description: Ping-pong from the slower client program that the thread's first patches used.
protocols: [pg18, single-listener, multicast]
profile: m3-max
duration: 50ms
sessions:
  idle: {count: 100, setup: "LISTEN idle_:client_id"}
  # client_delay is fitted to the published rate with no idle listener.
  ping: {setup: LISTEN ping, start: NOTIFY pong, on_notify: NOTIFY pong, client_delay: 38us}
  pong: {setup: LISTEN pong, on_notify: NOTIFY ping, client_delay: 38us}
