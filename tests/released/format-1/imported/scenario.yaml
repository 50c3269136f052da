# Written by `notifysim import`. It holds no payload and no SQL text.
description: 21.1 s of a server's log, with 325 transactions and 376 notifications.
protocols: [pg18, pg19]
# profile: my-server.yaml    # the costs that `notifysim calibrate` measured on a like machine
# cores: 8
# costs: {wal_flush: 1ms}    # pg_test_fsync tells
traffic:
  file: traffic.jsonl.gz
  database: "shop"           # where `sessions` connect, unless `databases` says
  assume:                    # where the log is silent
    payload: 32B             # a notification's bytes
    flush: true              # a commit waits for a WAL flush
    listeners: true          # replay those that only wakeup lines show
    channels: []             # and let them listen on these

# Listeners that connected before the log began go here:
# sessions:
#   workers: {count: 20, setup: LISTEN jobs}

# What the log cannot show:
# - The payloads of 157 notifications are not in the log. They are taken to
#   differ, and to have `traffic.assume.payload` (32 bytes). The server merges
#   equal ones of a transaction, and the trace does not say so.
