description: Each of two groups gets every record once.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 6}
groups:
  billing:
    assignor: range
    commit_interval: 500ms
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
  audit:
    assignor: cooperative-sticky
    heartbeat_interval: 300ms
    commit_interval: 500ms
    members: [x]
producers:
  shop: {topic: orders, rate: 20, start: 1m, until: 61s}
events:
  - {at: 2m, group: audit, join: y}
