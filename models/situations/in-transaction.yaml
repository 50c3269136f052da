description: A listener sits in a transaction while pages are deleted.
needs: [command, delivery]
# With so short a delay, three notifications are enough for a race and then a lag.
bounds: {notifiers: 1, listeners: 1, entries: 3, batch: 1, channels: 2, commands: 1, cleanup_delay: 1}
hunt: {batch: 2, cleanup_delay: 2}
sessions:
  n: {count: notifiers, notify: [a, b]}
  l: {count: listeners, may: begin, each: [{listening: a}, {listening: b}]}
