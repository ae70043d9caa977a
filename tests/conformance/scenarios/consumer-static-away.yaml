description: The target changes while a static member is away.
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
    static: true
    members: [a]
events:
  - {at: 1m, join: b}
  - {at: 2m, restart: b, down: 5s}
  - {at: 122s, join: c}
