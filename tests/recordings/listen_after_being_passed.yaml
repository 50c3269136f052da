# The listener gains a channel while batches on it lie unread behind it.
script:
  - l: LISTEN a
  - n: NOTIFY b, '1'
  - n: NOTIFY b, '2'
  - n: NOTIFY b, '3'
  - n: NOTIFY b, '4'
  - n: NOTIFY b, '5'
  - n: NOTIFY b, '6'
  - n: NOTIFY b, '7'
  - l: LISTEN b
  - n: NOTIFY b, '8'
