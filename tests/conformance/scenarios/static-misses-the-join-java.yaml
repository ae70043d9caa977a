description: A static member that misses the join is assigned to, then removed for not syncing.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 6}
groups:
  billing:
    assignor: range
    client: java
    static: true
    max_poll_interval: 4s
    session_timeout: 20s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, join: b}
  - {at: 2m, crash: b}
  - {at: 2m, join: c}
