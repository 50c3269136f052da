description: >
  64 listeners in groups of 4, a channel for each group. A pinger notifies one group and waits
  for every member's answer. The published benchmark gave no details, so all of them are assumed.
protocols: ["multicast:threshold=1", "multicast:threshold=4"]
profile: m3-max
duration: 30ms
sessions:
  members:
    count: 64
    variables: {size: 4}
    setup: |
      \set g :client_id / :size
      LISTEN group_:g
    on_notify: NOTIFY answers
    client_delay: 38us        # as in ping-pong-slow-client
  pinger:
    setup: LISTEN answers
    start: NOTIFY group_0
    on_notify: NOTIFY group_0
    on_notify_every: 4        # the size of a group
    client_delay: 38us
