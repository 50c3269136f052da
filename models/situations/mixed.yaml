description: One transaction may LISTEN, UNLISTEN and NOTIFY at once.
needs: [command, delivery]
bounds: {notifiers: 1, listeners: 1, entries: 2, batch: 1, channels: 2, commands: 1, cleanup_delay: 4, overlap: 1}
tiny: {entries: 1}
sessions:
  n: {count: notifiers, notify: [a, b]}
  l: {count: listeners, each: [{listening: a}, {listening: b}]}
  m1: {listening: a, notify: [a, b], listen: [a, b], unlisten: [a, b], may: mix}
