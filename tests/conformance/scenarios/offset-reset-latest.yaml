description: A group that starts at the end never sees earlier records.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 6}
groups:
  billing:
    assignor: range
    offset_reset: latest
    commit_interval: 500ms
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: []
producers:
  shop: {topic: orders, rate: 10, until: 1s}
events:
  - {at: 1m, join: a}
