description: Members read from their own rack where balance allows.
cluster: {initial_rebalance_delay: 0s, replication_delay: 2s, broker_session_timeout: 6s}
brokers: {1: east, 2: west, 3: north}
topics: {orders: 6}
groups:
  billing:
    assignor: cooperative-sticky
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: {a: {rack: east}}
events:
  - {at: 1m, join: b, rack: west}
  - {at: 2m, join: c, rack: north}
