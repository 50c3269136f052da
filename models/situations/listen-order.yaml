description: One transaction has up to three of LISTEN, UNLISTEN and UNLISTEN *, in any order.
needs: [command, delivery]
bounds: {notifiers: 1, entries: 1, batch: 1, channels: 2, commands: 1, cleanup_delay: 4, overlap: 1}
sessions:
  n: {count: notifiers, notify: [a, b]}
  r: {count: 2, listen: [a, b], unlisten: [a, b], may: any-order, each: [{listening: a}, {}]}
