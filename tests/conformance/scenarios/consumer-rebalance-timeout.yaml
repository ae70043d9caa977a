description: A member that does not revoke in time is removed before its session ends.
cluster:
  initial_rebalance_delay: 0s
  consumer_heartbeat_interval: 500ms
  consumer_session_timeout: 20s
  consumer_assignment_interval: 0s
topics: {orders: 6}
groups:
  billing:
    protocol: consumer
    client: java
    max_poll_interval: 5s
    members: [a]
events:
  - {at: 1m, slow_poll: a, for: 12s}
  - {at: 1m, join: b}
  - {at: 62s, stall: a, for: 8s}
