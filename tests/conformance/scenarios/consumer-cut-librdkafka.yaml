description: A member that cannot reach its coordinator is removed, and returns.
cluster:
  initial_rebalance_delay: 0s
  consumer_heartbeat_interval: 500ms
  consumer_session_timeout: 4s
  consumer_assignment_interval: 0s
topics: {orders: 6}
groups:
  billing:
    protocol: consumer
    client: librdkafka
    members: [a]
events:
  - {at: 1m, join: b}
  - {at: 2m, cut: b, for: 1s}
  - {at: 3m, cut: b, for: 7s}
