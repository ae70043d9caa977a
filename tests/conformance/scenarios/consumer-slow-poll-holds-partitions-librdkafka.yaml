description: A newcomer waits for a member that does not poll, and a later target waits too.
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
  - {at: 1m, slow_poll: a, for: 8s}
  - {at: 62s, join: b}
  - {at: 65s, join: c}
