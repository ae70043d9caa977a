description: A crash repeats what was not committed, on GroupConsumer.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 1}
groups:
  billing:
    assignor: range
    client: group-consumer
    lag: {orders: 20}
    rate: 2
    commit_interval: 1m
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 5s, crash: a}
  - {at: 1m, join: b, rate: 100, commit_interval: 1s}
