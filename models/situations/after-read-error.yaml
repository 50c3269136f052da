description: More is sent to a listener after its read has failed, too little to make it lag.
needs: [read-error]
bounds: {notifiers: 1, listeners: 1, entries: 2, batch: 1, channels: 2, commands: 1, cleanup_delay: 4}
sessions:
  n: {count: notifiers, notify: [a, b]}
  l: {count: listeners, may: [begin, read-error], each: [{listening: a}, {listening: b}]}
