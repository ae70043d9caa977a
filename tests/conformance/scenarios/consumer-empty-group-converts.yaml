description: An empty group takes either protocol.
cluster:
  initial_rebalance_delay: 0s
  consumer_heartbeat_interval: 500ms
  consumer_session_timeout: 4s
  consumer_assignment_interval: 0s
topics: {orders: 6}
groups:
  billing:
    protocol: classic
    client: java
    assignor: range
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, leave: a}
  - {at: 2m, join: b, protocol: consumer}
  - {at: 3m, leave: b}
  - {at: 4m, join: c}
