"""Making a profile of this machine: time small workloads on a real server, then fit the costs."""
