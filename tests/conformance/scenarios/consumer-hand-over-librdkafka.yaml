description: Records flow through hand-overs without repeats.
cluster:
  initial_rebalance_delay: 0s
  consumer_heartbeat_interval: 500ms
  consumer_session_timeout: 4s
  consumer_assignment_interval: 0s
topics: {orders: 6}
groups:
  billing:
    protocol: consumer
    client: librdkafka
    commit_interval: 1s
    members: [a]
producers:
  shop: {topic: orders, rate: 10, keys: 20, start: 1m, until: 69s}
events:
  - {at: 62s, join: b}
  - {at: 66s, leave: a}
