description: One transaction notifies up to three channels, and a listener is on two of them.
needs: [delivery]
bounds: {notifiers: 1, listeners: 2, entries: 3, batch: 3, channels: 3, page_size: 4, overlap: 1}
sessions:
  n: {count: notifiers, notify: [a, b, c]}
  l: {count: listeners, each: [{listening: [b, c]}, {listening: c}]}
