description: A second join waits for the assignment interval.
cluster:
  initial_rebalance_delay: 0s
  consumer_heartbeat_interval: 500ms
  consumer_session_timeout: 4s
  consumer_assignment_interval: 5s
topics: {orders: 6}
groups:
  billing:
    protocol: consumer
    client: java
    members: [a]
events:
  - {at: 1m, join: b}
  - {at: 62s, join: c}
  - {at: 2m, leave: a}
