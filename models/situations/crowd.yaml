description: Several listeners on one channel, and listeners on several channels.
needs: [delivery]
bounds: {notifiers: 1, listeners: 3, entries: 3, batch: 3, channels: 3, cleanup_delay: 4, overlap: 1}
sessions:
  n: {count: notifiers, notify: [a, b, c]}
  l: {count: listeners, each: [{listening: [a, b]}, {listening: a}, {listening: [a, c]}]}
