description: Static members sort before dynamic ones.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 7}
groups:
  billing:
    assignor: range
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, join: b}
  - {at: 1m, join: z, static: true}
  - {at: 2m, leave: z}
