description: Each of two databases has a notifier, a listener and a session that starts to listen.
needs: [first-listen, two-databases]
bounds: {entries: 2, batch: 1, channels: 1, commands: 1, overlap: 2}
hunt: {channels: 2}
tiny: {entries: 1}
sessions:
  n: {count: 2, notify: [a, b], each: [{database: db1}, {database: db2}]}
  l: {count: 2, each: [{listening: b}, {listening: a, database: db2}]}
  j: {count: 2, listen: [a, b], each: [{database: db1}, {database: db2}]}
