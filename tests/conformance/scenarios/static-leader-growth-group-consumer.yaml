description: A GroupConsumer leader goes on watching for new partitions after its restart.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 6}
groups:
  billing:
    assignor: cooperative-sticky
    client: group-consumer
    static: true
    metadata_max_age: 1s
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, join: b}
  - {at: 2m, restart: a, down: 1s}
  - {at: 3m, grow: orders, partitions: 8}
  - {at: 4m, join: c}
