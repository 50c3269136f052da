description: An aborted transaction leaves three listeners in two databases behind.
needs: [delivery]
bounds: {notifiers: 1, listeners: 3, entries: 3, batch: 1, channels: 1, page_size: 2, overlap: 1}
sessions:
  # A large notification after a small one leaves a filler.
  n: {count: notifiers, notify: [a, b], sizes: [1, 2], may: abort}
  l: {count: listeners, each: [{listening: a}, {listening: b}, {listening: a, database: db2}]}
