description: Each arrival during the initial delay extends it.
cluster: {initial_rebalance_delay: 3s}
topics: {orders: 6}
groups:
  billing:
    assignor: range
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1s, join: b}
  - {at: 4s, join: c}
  - {at: 13s, join: d}
