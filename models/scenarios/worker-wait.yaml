description: How long jobs wait when a worker only LISTENs again after it has lost its connection.
model: worker
protocols: [worker, "worker:reconnect=listen"]
rate: 1/s
disconnect_every: 60s
reconnect_after: 2s
duration: 20min
sweep: {workers: [1, 4], poll: [1s, 30s]}
