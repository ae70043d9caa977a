description: GroupConsumer inherits partitions of a topic that it has dropped.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 5, audit: 3}
groups:
  billing:
    assignor: range
    static: true
    client: group-consumer
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, join: b}
  - {at: 2m, slow_poll: a, for: 9s}
  - {at: 2m, restart: b, down: 1s, topics: [orders]}
