description: One member leaves as another joins.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 6}
groups:
  billing:
    assignor: cooperative-sticky
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, join: b}
  - {at: 2m, leave: a}
  - {at: 2m, join: c}
  - {at: 3m, crash: b}
  - {at: 3m, join: d}
