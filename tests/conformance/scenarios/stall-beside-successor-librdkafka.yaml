description: A stalled member finishes a batch that its successor has redone.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 1}
groups:
  billing:
    assignor: range
    client: librdkafka
    lag: {orders: 14}
    rate: 2
    commit_interval: 0s
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 4s, stall: a, for: 9s}
  - {at: 4s, join: b, rate: 100}
