description: Listeners sit in transactions while pages are truncated.
needs: [command, delivery]
bounds: {notifiers: 1, listeners: 2, entries: 4, batch: 1, channels: 2, commands: 1, overlap: 1}
sessions:
  n: {count: notifiers, notify: [a, b]}
  l: {count: listeners, may: begin, each: [{listening: a}, {listening: b}]}
