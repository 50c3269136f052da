description: Several entries on a page, and fillers before those that do not fit.
needs: [delivery]
bounds: {notifiers: 2, listeners: 1, entries: 3, batch: 2, channels: 2, page_size: 3, overlap: 2}
sessions:
  n: {count: notifiers, notify: [a, b], sizes: [1, 2]}
  l: {count: listeners, each: [{listening: a}, {listening: b}]}
