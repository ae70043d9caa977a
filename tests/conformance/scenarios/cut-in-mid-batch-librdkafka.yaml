description: A stock consumer finishes its batch without its coordinator.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 1}
groups:
  billing:
    assignor: range
    client: librdkafka
    delivery: at-most-once
    lag: {orders: 24}
    rate: 2
    commit_interval: 0s
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 3s, cut: a, for: 12s}
  - {at: 3s, join: b, rate: 100}
