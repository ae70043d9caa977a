description: A crash in mid-batch repeats records.
cluster:
  initial_rebalance_delay: 0s
  consumer_heartbeat_interval: 500ms
  consumer_session_timeout: 4s
  consumer_assignment_interval: 0s
topics: {orders: 1}
groups:
  billing:
    protocol: consumer
    client: java
    lag: {orders: 20}
    rate: 2
    commit_interval: 0s
    members: [a]
events:
  - {at: 5s, crash: a}
  - {at: 1m, join: b, rate: 100}
