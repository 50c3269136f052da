description: A session runs its first LISTEN while the queue is small.
needs: [first-listen, full-queue]
bounds: {notifiers: 1, entries: 3, batch: 3, channels: 1, commands: 1, max_pages: 2, cleanup_delay: 2}
hunt: {channels: 2}
tiny: {entries: 2, max_pages: 1}
sessions:
  n: {count: notifiers, notify: [a, b]}
  j1: {listen: [a, b]}
