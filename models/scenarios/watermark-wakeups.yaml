description: >
  Wakeups of 100 uninterested listeners, as notifiers overlap and some of their commits abort.
  Version 19 has some; watermark has none.
protocols: [pg19, watermark]
duration: 100ms
sessions:
  idle: {count: 100, setup: "LISTEN idle_:client_id"}
  notifiers: {count: 1, loop: "SELECT pg_notify('other', repeat('x', 1000))"}
faults: {aborts: 0}
sweep:
  faults.aborts: [0, 0.02]
  sessions.notifiers.count: [1, 8, 64]
