description: A lone static member returns with another strategy, inside its session.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 6}
groups:
  billing:
    assignor: range
    static: true
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, restart: a, down: 1s, assignor: roundrobin}
