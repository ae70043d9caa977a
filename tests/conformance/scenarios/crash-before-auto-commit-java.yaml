description: What was handled since the last automatic commit is repeated.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 2}
groups:
  billing:
    assignor: range
    client: java
    lag: {orders: 10}
    commit_interval: 20s
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 5s, crash: a}
  - {at: 1m, join: b, commit_interval: 500ms}
