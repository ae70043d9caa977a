description: A static member that returns in time inherits its partitions.
cluster:
  initial_rebalance_delay: 0s
  consumer_heartbeat_interval: 500ms
  consumer_session_timeout: 4s
  consumer_assignment_interval: 0s
topics: {orders: 6}
groups:
  billing:
    protocol: consumer
    client: librdkafka
    static: true
    members: [a]
events:
  - {at: 1m, join: b}
  - {at: 2m, restart: b, down: 1s}
  - {at: 3m, restart: a, down: 7s}
