description: A notifier may abort at any point before it commits.
needs: [delivery]
bounds: {notifiers: 2, listeners: 1, entries: 3, batch: 2, channels: 1}
hunt: {channels: 2}
tiny: {entries: 2, batch: 1}
sessions:
  n: {count: notifiers, notify: [a, b], may: abort}
  l: {count: listeners, each: [{listening: a}, {listening: b}]}
