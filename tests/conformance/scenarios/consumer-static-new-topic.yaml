description: A static member returns with one more topic.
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
    static: true
    members: [a]
events:
  - {at: 1m, join: b, topics: [orders]}
  - {at: 2m, restart: b, down: 1s, topics: [orders, audit]}
