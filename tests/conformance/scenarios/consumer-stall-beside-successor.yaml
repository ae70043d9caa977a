description: A stalled member finishes a batch that its successor has redone, and its commit is refused.
cluster:
  initial_rebalance_delay: 0s
  consumer_heartbeat_interval: 500ms
  consumer_session_timeout: 4s
  consumer_assignment_interval: 0s
topics: {orders: 1}
groups:
  billing:
    protocol: consumer
    client: java
    lag: {orders: 14}
    rate: 2
    commit_interval: 0s
    members: [a]
events:
  - {at: 4s, stall: a, for: 9s}
  - {at: 4s, join: b, rate: 100}
