description: The rebalance timeout removes a crashed member before its session does.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 6}
groups:
  billing:
    assignor: range
    max_poll_interval: 4s
    session_timeout: 20s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, join: b}
  - {at: 2m, crash: b}
  - {at: 2m, join: c}
