description: A topic is deleted under GroupConsumer.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 5, audit: 3}
groups:
  billing:
    assignor: cooperative-sticky
    metadata_max_age: 1s
    client: group-consumer
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, join: b}
  - {at: 2m, delete: audit}
