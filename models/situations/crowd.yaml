description: Three listeners share a channel.
needs: [shared-channel, delivery]
bounds: {notifiers: 1, listeners: 3, entries: 3, batch: 2, channels: 2, cleanup_delay: 4, overlap: 1}
hunt: {listeners: 5}
sessions:
  n: {count: notifiers, notify: [a, b]}
  l: {count: listeners, each: [{listening: [a, b]}, {listening: a}, {listening: a}]}
