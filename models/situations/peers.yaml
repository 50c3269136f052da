description: Two sessions both listen and notify, and hear their own notifications.
needs: [delivery]
bounds: {listeners: 2, entries: 2, batch: 2, channels: 2}
hunt: {page_size: 2}
sessions:
  p: {count: listeners, notify: [a, b], each: [{listening: a}, {listening: b}]}
