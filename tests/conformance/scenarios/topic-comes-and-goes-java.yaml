description: A subscribed topic is created, then deleted.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 6}
groups:
  billing:
    assignor: cooperative-sticky
    client: java
    commit_interval: 0s
    metadata_max_age: 1s
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: {a: {topics: [orders, audit]}}
events:
  - {at: 1m, join: b, topics: [orders, audit]}
  - {at: 2m, create: audit, partitions: 3}
  - {at: 3m, delete: audit}
