description: A session runs its first LISTEN with no other listener in its database.
needs: [first-listen]
bounds: {notifiers: 2, entries: 3, batch: 2, channels: 1, commands: 1, overlap: 2}
sessions:
  n: {count: notifiers, notify: [a, b]}
  j1: {listen: [a, b]}
