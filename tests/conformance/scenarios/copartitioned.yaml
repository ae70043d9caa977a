description: Equal partition numbers move together.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 4, payments: 4}
groups:
  billing:
    assignor: copartitioned
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, join: b}
  - {at: 2m, join: c}
  - {at: 3m, leave: a}
