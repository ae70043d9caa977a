description: The policy keeps a converted group from turning back.
cluster:
  initial_rebalance_delay: 0s
  consumer_heartbeat_interval: 500ms
  consumer_session_timeout: 4s
  consumer_assignment_interval: 0s
  migration_policy: upgrade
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
  - {at: 2m, leave: b}
  - {at: 3m, join: c}
