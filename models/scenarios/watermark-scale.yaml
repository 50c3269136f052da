description: >
  The cost of a commit beside idle listeners. Version 19 visits every slot while it holds
  NotifyQueueLock; watermark visits none.
protocols: [pg19, watermark]
profile: m3-max
sessions:
  idle: {count: 0, setup: "LISTEN idle_:client_id"}
  listener: {setup: LISTEN jobs}
  notifier: {transactions: 300, loop: "SELECT pg_notify('jobs', repeat('x', 1000))"}
sweep: {sessions.idle.count: [0, 1000, 10000]}
