description: A round waits for a stalled member, and the second time expels it.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 6}
groups:
  billing:
    assignor: range
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, join: b}
  - {at: 2m, stall: b, for: 1500ms}
  - {at: 2m, join: c}
  - {at: 3m, stall: b, for: 7s}
  - {at: 3m, join: d}
