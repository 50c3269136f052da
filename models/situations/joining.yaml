description: A session runs its first LISTEN during traffic, beside another listener.
needs: [first-listen]
# With a cleanup delay of 2, a wakeup for lag would rescue a newcomer that was never signalled.
bounds: {notifiers: 2, listeners: 1, entries: 2, batch: 2, channels: 1, commands: 1, cleanup_delay: 4}
hunt: {channels: 2}
tiny: {notifiers: 1, entries: 1, channels: 2, commands: 2}
sessions:
  n: {count: notifiers, notify: [a, b]}
  l: {count: listeners, each: [{listening: b}, {listening: a}]}
  j1: {listen: [a, b]}
