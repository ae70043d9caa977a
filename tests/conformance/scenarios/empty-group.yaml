description: Emptying the group uses up a generation, by a leave and by a crash.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 6}
groups:
  billing:
    assignor: range
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, leave: a}
  - {at: 2m, join: b}
  - {at: 3m, crash: b}
  - {at: 4m, join: c}
