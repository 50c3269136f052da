description: Listeners and newcomers in two databases.
needs: [first-listen, two-databases]
bounds: {entries: 2, batch: 1, channels: 1, commands: 1, overlap: 2}
sessions:
  n: {count: 2, notify: [a, b], each: [{database: db1}, {database: db2}]}
  l: {count: 2, each: [{listening: b}, {listening: a, database: db2}]}
  j: {count: 2, listen: [a, b], each: [{database: db1}, {database: db2}]}
