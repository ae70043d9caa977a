description: The most requested assignor wins.
cluster:
  initial_rebalance_delay: 0s
  consumer_heartbeat_interval: 500ms
  consumer_session_timeout: 4s
  consumer_assignment_interval: 0s
topics: {orders: 5, audit: 3}
groups:
  billing:
    protocol: consumer
    client: java
    members: [a]
events:
  - {at: 1m, join: b, remote_assignor: range}
  - {at: 2m, join: c, remote_assignor: range}
  - {at: 3m, join: d, remote_assignor: uniform}
  - {at: 4m, leave: d}
  - {at: 5m, leave: b}
  - {at: 6m, leave: c}
