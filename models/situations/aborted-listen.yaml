description: A LISTEN or UNLISTEN may abort, be it a session's first or a later one.
needs: [command, delivery]
bounds: {notifiers: 1, entries: 2, batch: 1, channels: 1, commands: 2, cleanup_delay: 4, overlap: 2}
sessions:
  n: {count: notifiers, notify: [a, b]}
  l1: {listening: b, listen: a, unlisten: a, may: abort}
  j1: {listen: [a, b], may: abort}
