description: The policy forbids a conversion.
cluster:
  initial_rebalance_delay: 0s
  consumer_heartbeat_interval: 500ms
  consumer_session_timeout: 4s
  consumer_assignment_interval: 0s
  migration_policy: disabled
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
  - {at: 1m, join: b, protocol: consumer}
  - {at: 2m, leave: a}
  - {at: 3m, join: c, protocol: consumer}
