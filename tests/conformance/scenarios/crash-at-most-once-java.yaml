description: A crash in mid-batch loses records, on Java's client.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 1}
groups:
  billing:
    assignor: range
    client: java
    delivery: at-most-once
    lag: {orders: 20}
    rate: 2
    commit_interval: 0s
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 5s, crash: a}
  - {at: 1m, join: b, rate: 100}
