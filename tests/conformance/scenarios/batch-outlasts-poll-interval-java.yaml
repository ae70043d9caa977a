description: A batch outlasts the poll interval, so its commit fails.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 1}
groups:
  billing:
    assignor: range
    client: java
    max_poll_interval: 5s
    lag: {orders: 20}
    rate: 2
    commit_interval: 0s
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 2s, join: b, rate: 100}
