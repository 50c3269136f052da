description: A session runs its first LISTEN while another listener stands in the middle of a page.
needs: [first-listen, shared-page]
bounds: {notifiers: 1, listeners: 1, entries: 3, batch: 2, channels: 1, commands: 1, page_size: 2, cleanup_delay: 1, overlap: 2}
hunt: {channels: 2, page_size: 3, cleanup_delay: 2}
tiny: {entries: 2}
sessions:
  n: {count: notifiers, notify: [a, b]}
  l: {count: listeners, each: [{listening: b}, {listening: a}]}
  j1: {listen: [a, b]}
