description: Any session may do anything, and the page size and the cleanup delay vary.
exhaustive: false
needs: [delivery]
bounds: {notifiers: 4, entries: 24, batch: 4, channels: 3, commands: 16, page_size: 4, cleanup_delay: 4}
vary: [page_size, cleanup_delay]
sessions:
  # One listener in each database never leaves. Without it a first LISTEN can lose a notification
  # even in released PostgreSQL, which would mask every other loss: see first-listen.
  l:
    count: 2
    notify: [a, b, c]
    sizes: [1, 2, 3]
    may: [begin, abort]
    each: [{listening: a}, {listening: b, database: db2}]
  s:
    count: notifiers
    notify: [a, b, c]
    sizes: [1, 2, 3]
    listen: [a, b, c]
    unlisten: [a, b, c]
    may: [mix, begin, abort, disconnect, queue-usage]
    each: [{listening: [a, b]}, {}, {listening: a}, {database: db2}]
