description: The broker notices new partitions.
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
    metadata_max_age: 1s
    members: [a]
events:
  - {at: 1m, join: b}
  - {at: 2m, grow: orders, partitions: 9}
