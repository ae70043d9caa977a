description: A member refuses an inherited assignment that names a dropped topic.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 5, audit: 3}
groups:
  billing:
    assignor: range
    client: librdkafka
    static: true
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, join: b}
  - {at: 2m, slow_poll: a, for: 9s}
  - {at: 2m, restart: b, down: 1s, topics: [orders]}
