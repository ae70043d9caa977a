description: Below min.insync.replicas, writes are refused, so none can be lost.
cluster: {initial_rebalance_delay: 0s, replication_delay: 2s, broker_session_timeout: 6s}
brokers: {1: east, 2: west, 3: north}
topics:
  orders: {partitions: 1, placement: [[1, 2]], min_insync_replicas: 2, unclean_election: true}
groups:
  billing:
    assignor: range
    commit_interval: 500ms
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: []
producers:
  shop: {topic: orders, rate: 5, start: 90s, until: 91s, retries: 0}
events:
  - {at: 30s, crash_broker: 2}
  - {at: 2m, crash_broker: 1}
  - {at: 3m, start_broker: 2}
  - {at: 4m, join: a}
