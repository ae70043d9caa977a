description: There are more members than partitions.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 2}
groups:
  billing:
    assignor: cooperative-sticky
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, join: [b, c, d]}
  - {at: 2m, leave: a}
