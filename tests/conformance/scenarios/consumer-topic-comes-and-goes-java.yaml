description: A subscribed topic is created, then deleted.
cluster:
  initial_rebalance_delay: 0s
  consumer_heartbeat_interval: 500ms
  consumer_session_timeout: 4s
  consumer_assignment_interval: 0s
topics: {orders: 4}
groups:
  billing:
    protocol: consumer
    client: java
    metadata_max_age: 1s
    commit_interval: 0s
    topics: [orders, audit]
    members: [a]
events:
  - {at: 1m, join: b}
  - {at: 2m, create: audit, partitions: 3}
  - {at: 3m, delete: audit}
