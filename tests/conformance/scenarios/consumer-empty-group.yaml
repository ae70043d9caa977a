description: The group empties by a leave and by a crash.
cluster:
  initial_rebalance_delay: 0s
  consumer_heartbeat_interval: 500ms
  consumer_session_timeout: 4s
  consumer_assignment_interval: 0s
topics: {orders: 6}
groups:
  billing:
    protocol: consumer
    client: java
    members: [a]
events:
  - {at: 1m, leave: a}
  - {at: 2m, join: b}
  - {at: 3m, crash: b}
  - {at: 4m, join: c}
