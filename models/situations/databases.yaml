description: Notifiers in two databases use the same channel name.
needs: [two-databases, delivery]
bounds: {notifiers: 2, listeners: 1, entries: 3, batch: 2, channels: 1}
hunt: {channels: 2}
tiny: {entries: 2, page_size: 2, cleanup_delay: 1}
sessions:
  n: {count: notifiers, notify: [a, b], each: [{database: db1}, {database: db2}]}
  l: {count: listeners, each: [{listening: a}, {listening: b, database: db2}]}
