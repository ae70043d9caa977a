description: An assignment with user data keeps the group classic.
cluster:
  initial_rebalance_delay: 0s
  consumer_heartbeat_interval: 500ms
  consumer_session_timeout: 4s
  consumer_assignment_interval: 0s
topics: {orders: 6}
groups:
  billing:
    protocol: classic
    client: kafka-python
    assignor: {name: id-mod, slots: 3}
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, join: b, protocol: consumer, client: java}
  - {at: 2m, join: c, protocol: consumer, client: librdkafka}
