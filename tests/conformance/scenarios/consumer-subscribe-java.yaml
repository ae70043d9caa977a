description: Subscriptions shrink and grow.
cluster:
  initial_rebalance_delay: 0s
  consumer_heartbeat_interval: 500ms
  consumer_session_timeout: 4s
  consumer_assignment_interval: 0s
topics: {orders: 5, audit: 3}
groups:
  billing:
    protocol: consumer
    client: java
    members: [a]
events:
  - {at: 1m, join: b}
  - {at: 2m, subscribe: b, topics: [orders]}
  - {at: 3m, subscribe: a, topics: [audit]}
  - {at: 4m, subscribe: b, topics: [orders, audit]}
