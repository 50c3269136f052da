description: A LISTEN or UNLISTEN may abort, be it a session's first or a later one.
needs: [command, delivery]
# No page is ever deleted, so that released PostgreSQL holds with no other listener.
bounds: {notifiers: 1, listeners: 0, entries: 2, batch: 1, channels: 2, commands: 2, page_size: 4, cleanup_delay: 4}
hunt: {listeners: 0}
tiny: {entries: 1}
sessions:
  n: {count: notifiers, notify: [a, b]}
  l: {count: listeners, each: [{listening: a}, {listening: b}]}
  r1: {listening: a, listen: [a, b], unlisten: a, may: abort}
