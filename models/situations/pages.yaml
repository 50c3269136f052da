description: A page holds several notifications, and is deleted as soon as the queue allows.
needs: [shared-page, delivery]
bounds: {notifiers: 2, listeners: 1, entries: 3, batch: 2, channels: 2, page_size: 2, cleanup_delay: 1, overlap: 2}
hunt: {page_size: 3, cleanup_delay: 2}
sessions:
  n: {count: notifiers, notify: [a, b]}
  l: {count: listeners, each: [{listening: a}, {listening: b}]}
