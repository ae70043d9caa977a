description: Under acks=1, acknowledged records die with their leader.
cluster: {initial_rebalance_delay: 0s, replication_delay: 2s, broker_session_timeout: 6s}
brokers: {1: east, 2: west, 3: north}
topics: {orders: {partitions: 1, replicas: 3}}
groups:
  billing:
    assignor: range
    commit_interval: 500ms
    heartbeat_interval: 300ms
    members: [a]
producers:
  shop: {topic: orders, rate: 5, start: 1m, until: 65s, acks: 1}
events:
  - {at: 64s, crash_broker: 1}
