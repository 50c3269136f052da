description: >
  A notifier loses the CPU between its commit and SignalBackends. Under watermark it would hold the
  tail until the queue is full, so a later notifier announces its batch. Version 19 gets past it by
  waking every idle listener.
# Assumed: the stalls, the rates, and a queue of 2 MB.
protocols: [pg19, "watermark:takeover=false", watermark]
settings: {max_notify_queue_pages: 256}
duration: 1s
sessions:
  idle: {count: 10, setup: "LISTEN idle_:client_id"}
  listener: {setup: LISTEN rare}
  unlucky: {rate: 2/s, arrivals: even, loop: NOTIFY rare}
  writers: {count: 2, rate: 2000/s, loop: "SELECT pg_notify('other', repeat('x', 4000))"}
faults:
  stalls: [{group: unlucky, step: ChooseTargets, chance: 1, for: 300ms}]
