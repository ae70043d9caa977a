description: Classic members of a converted group stall, crash and leave.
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
    assignor: range
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, join: b, protocol: classic}
  - {at: 2m, stall: b, for: 7s}
  - {at: 3m, crash: b}
  - {at: 4m, join: c, protocol: classic, client: kafka-python}
  - {at: 5m, leave: c}
