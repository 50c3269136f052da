description: The queue is small, and a listener may sit in a transaction.
needs: [full-queue]
bounds: {notifiers: 1, listeners: 1, entries: 4, batch: 3, channels: 2, commands: 1, max_pages: 2}
tiny: {entries: 2, max_pages: 1}
sessions:
  n: {count: notifiers, notify: [a, b]}
  l: {count: listeners, may: [begin, queue-usage], each: [{listening: a}, {listening: b}]}
