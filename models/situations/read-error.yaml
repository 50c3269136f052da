description: An error strikes the read at the end of a listener's command.
needs: [read-error]
bounds: {notifiers: 1, listeners: 1, entries: 3, batch: 2, channels: 2, commands: 1}
tiny: {entries: 2, batch: 1}
sessions:
  n: {count: notifiers, notify: [a, b]}
  l: {count: listeners, may: [begin, read-error], each: [{listening: a}, {listening: b}]}
