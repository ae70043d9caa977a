description: Members join, leave and crash.
cluster:
  initial_rebalance_delay: 0s
  consumer_heartbeat_interval: 500ms
  consumer_session_timeout: 4s
  consumer_assignment_interval: 0s
topics: {orders: 5, audit: 3}
groups:
  billing:
    protocol: consumer
    client: librdkafka
    members: [a]
events:
  - {at: 1m, join: b}
  - {at: 2m, join: c}
  - {at: 3m, leave: b}
  - {at: 4m, crash: a}
