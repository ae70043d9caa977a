description: A short stall goes unnoticed, and a long one costs the member its partitions.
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
  - {at: 1m, join: b}
  - {at: 2m, stall: b, for: 1s}
  - {at: 3m, stall: b, for: 7s}
