description: Members of unequal weight share a topic.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 12}
groups:
  billing:
    assignor: weighted
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, join: b, weight: 2}
  - {at: 2m, join: c, weight: 3}
  - {at: 3m, leave: b}
