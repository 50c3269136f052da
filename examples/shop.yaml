# For the traffic that `notifysim import examples/shop.log.gz` writes; copy it into that folder.
description: A shop's log, with the listeners that it does not show.
cores: 2
costs: {wal_flush: 1ms}
traffic:
  file: traffic.jsonl.gz
  database: postgres
  assume: {channels: [jobs]}
sessions:
  users: {count: 100, setup: "LISTEN user_:client_id"}
