description: Sessions that both listen and notify.
needs: [delivery]
bounds: {listeners: 2, entries: 3, batch: 1, channels: 2, page_size: 2}
sessions:
  p: {count: listeners, notify: [a, b], each: [{listening: a}, {listening: [a, b]}]}
