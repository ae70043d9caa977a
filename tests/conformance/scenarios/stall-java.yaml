description: Stalls on Java's client.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 6}
groups:
  billing:
    assignor: cooperative-sticky
    client: java
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, join: b}
  - {at: 2m, stall: b, for: 1s}
  - {at: 3m, stall: b, for: 7s}
  - {at: 4m, stall: a, for: 7s}
