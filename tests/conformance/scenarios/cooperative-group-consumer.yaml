description: Cooperative hand-overs on GroupConsumer.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 5, audit: 3}
groups:
  billing:
    assignor: cooperative-sticky
    client: group-consumer
    hand_over: false
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, join: [b, c]}
  - {at: 2m, leave: b}
  - {at: 3m, join: d}
  - {at: 4m, crash: a}
