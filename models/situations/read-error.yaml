description: An error strikes the read at the end of a listener's command.
needs: [read-error]
bounds: {notifiers: 1, listeners: 1, entries: 3, batch: 1, channels: 2, commands: 1}
hunt: {batch: 2}
tiny: {entries: 2}
sessions:
  n: {count: notifiers, notify: [a, b]}
  l: {count: listeners, may: [begin, read-error], each: [{listening: a}, {listening: b}]}
