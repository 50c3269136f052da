description: Two notifiers overlap, and a listener wants some of what they send.
needs: [delivery]
bounds: {notifiers: 2, listeners: 1, entries: 3, batch: 2, channels: 2}
tiny: {entries: 2}
sessions:
  n: {count: notifiers, notify: [a, b]}
  l: {count: listeners, each: [{listening: a}, {listening: b}]}
