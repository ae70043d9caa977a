description: A static member that stops polling falls silent, and takes its own seat over.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 6}
groups:
  billing:
    assignor: range
    client: java
    max_poll_interval: 4s
    session_timeout: 6s
    static: true
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, join: b}
  - {at: 2m, slow_poll: b, for: 6s}
  - {at: 3m, slow_poll: b, for: 13s}
