# Run it with `python -m sim scenario.yaml`. docs/reference/scenarios.md and docs/reference/workloads.md explain
# every key, and `--set sessions.idle.count=1000` changes one without editing the file.
description: Who is woken for nothing when 8 notifiers overlap beside 100 idle listeners?

protocols: [pg18, hybrid, pg19]  # `python -m sim list` shows them all
profile: linux-2core             # the machine whose costs set the clock
seed: 1
sensitivity: false               # true also tries the assumed cost that matters most

sessions:
  idle:                    # each waits on a channel of its own, which nobody notifies
    count: 100
    setup: LISTEN idle_:client_id
  workers:                 # each wants a quarter of the traffic
    count: 4
    setup: LISTEN jobs_:client_id
  writers:
    count: 8
    transactions: 250      # per client, as pgbench -t
    loop: |
      \set n random(0, 3)
      SELECT pg_notify('jobs_:n', repeat('x', 200));
