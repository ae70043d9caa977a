description: A rolling restart takes a cooperative group to the new protocol.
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
    assignor: cooperative-sticky
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, join: b}
  - {at: 2m, restart: a, down: 30s, protocol: consumer}
  - {at: 3m, restart: b, down: 30s, protocol: consumer}
