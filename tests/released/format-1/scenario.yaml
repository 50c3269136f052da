protocols: [pg18, {base: multicast, name: narrow, threshold: 4}]
profile: profile.yaml
sessions:
  idle: {count: 10, setup: "LISTEN idle_:client_id"}
  worker: {setup: LISTEN jobs}
  writers: {count: 2, transactions: 20, loop: NOTIFY jobs}
sweep: {sessions.idle.count: [0, 10]}
