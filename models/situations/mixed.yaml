description: Transactions that mix LISTEN, UNLISTEN and NOTIFY.
needs: [command, delivery]
bounds: {notifiers: 1, entries: 2, batch: 1, channels: 2, commands: 1, cleanup_delay: 4, overlap: 2}
sessions:
  n: {count: notifiers, notify: [a, b]}
  l1: {listening: c}
  m1: {listening: a, notify: [a, b], listen: [a, b], unlisten: [a, b], may: mix}
