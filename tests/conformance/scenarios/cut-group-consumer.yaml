description: GroupConsumer loses its coordinator.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 6}
groups:
  billing:
    assignor: cooperative-sticky
    client: group-consumer
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, join: b}
  - {at: 2m, cut: b, for: 1s}
  - {at: 3m, cut: b, for: 7s}
