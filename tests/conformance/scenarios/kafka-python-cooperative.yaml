description: A cooperative assignor that is not ours runs unchanged.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 6}
groups:
  billing:
    assignor: kafka-python:cooperative-sticky
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, join: [b, c]}
  - {at: 2m, leave: b}
  - {at: 3m, join: d}
  - {at: 4m, crash: a}
