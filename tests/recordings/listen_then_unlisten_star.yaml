# In v31, UNLISTEN * overlooks a channel that its own transaction has added.
script:
  - l: LISTEN old
  - l: BEGIN
  - l: LISTEN old
  - l: LISTEN new
  - l: LISTEN named
  - l: UNLISTEN *
  - l: UNLISTEN named
  - l: COMMIT
  - n: NOTIFY old
  - n: NOTIFY new
  - n: NOTIFY named
  - l: UNLISTEN *
  - n: NOTIFY new, 'again'
