description: A static member whose poll interval runs out keeps its partitions.
cluster:
  initial_rebalance_delay: 0s
  consumer_heartbeat_interval: 500ms
  consumer_session_timeout: 8s
  consumer_assignment_interval: 0s
topics: {orders: 6}
groups:
  billing:
    protocol: consumer
    client: java
    max_poll_interval: 4s
    static: true
    members: [a]
events:
  - {at: 1m, join: b}
  - {at: 2m, slow_poll: b, for: 6s}
