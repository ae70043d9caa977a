description: The initial delay gathers members into one generation.
cluster: {initial_rebalance_delay: 3s}
topics: {orders: 6}
groups:
  billing:
    assignor: cooperative-sticky
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a, b, c]
events:
  - {at: 1m, leave: a}
