description: Without unclean election, the partition waits for its last in-sync replica.
cluster: {initial_rebalance_delay: 0s, replication_delay: 2s, broker_session_timeout: 6s}
brokers: {1: east, 2: west, 3: north}
topics: {orders: {partitions: 1, placement: [[1, 2]]}}
groups:
  billing:
    assignor: range
    commit_interval: 500ms
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: []
producers:
  shop: {topic: orders, rate: 5, start: 90s, until: 91s}
events:
  - {at: 30s, crash_broker: 2}
  - {at: 2m, crash_broker: 1}
  - {at: 3m, start_broker: 2}
  - {at: 4m, start_broker: 1}
  - {at: 5m, join: a}
