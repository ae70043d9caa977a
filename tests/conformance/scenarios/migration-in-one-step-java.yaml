description: A member that shares no strategy with the group is refused.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 6}
groups:
  billing:
    assignor: range
    client: java
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, join: b}
  - {at: 2m, join: c, assignor: cooperative-sticky}
  - {at: 3m, restart: b, down: 30s, assignor: cooperative-sticky}
