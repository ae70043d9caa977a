description: Two members join in one instant.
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
    members: [a]
events:
  - {at: 1m, join: [b, c]}
  - {at: 2m, leave: a}
