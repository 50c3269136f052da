description: A listener begins transactions, UNLISTENs, LISTENs again or disconnects.
needs: [command, delivery]
bounds: {notifiers: 1, listeners: 0, entries: 3, batch: 1, channels: 1, commands: 3}
tiny: {entries: 2, commands: 2}
sessions:
  n: {count: notifiers, notify: [a, b]}
  l: {count: listeners, each: [{listening: a}, {listening: b}]}
  r1: {listening: a, listen: a, unlisten: a, may: [begin, disconnect]}
