description: Nothing is repeated once the automatic commit has run.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 2}
groups:
  billing:
    assignor: range
    lag: {orders: 10}
    commit_interval: 1s
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, crash: a}
  - {at: 2m, join: b}
