description: A static member that crashed cannot return before its session ends.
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
    static: true
    members: [a]
events:
  - {at: 1m, join: b}
  - {at: 2m, restart: b, down: 1s, graceful: false}
  - {at: 3m, restart: b, down: 1s}
