description: Java's heartbeats stop during a join, so a long batch then outlasts the session.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 2}
groups:
  billing:
    assignor: cooperative-sticky
    client: java
    session_timeout: 4s
    heartbeat_interval: 1s
    rate: 1
    batch_size: 8
    commit_interval: 0s
    lag: {orders: 12}
    members: [a]
events:
  - {at: 4s, join: b, rate: 100}
