description: Two rolling restarts take a group from range to cooperative-sticky.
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
  - {at: 2m, restart: a, down: 30s, assignor: [cooperative-sticky, range]}
  - {at: 3m, restart: b, down: 30s, assignor: [cooperative-sticky, range]}
  - {at: 4m, restart: a, down: 30s, assignor: cooperative-sticky}
  - {at: 5m, restart: b, down: 30s, assignor: cooperative-sticky}
