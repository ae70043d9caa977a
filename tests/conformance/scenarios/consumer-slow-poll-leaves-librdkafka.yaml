description: A member leaves when its poll interval runs out.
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
    max_poll_interval: 4s
    members: [a]
events:
  - {at: 1m, join: b}
  - {at: 2m, slow_poll: b, for: 7s}
  - {at: 3m, slow_poll: b, for: 14s}
