description: A librdkafka leader returns its members' sticky user data, so the group cannot convert.
cluster:
  initial_rebalance_delay: 0s
  consumer_heartbeat_interval: 500ms
  consumer_session_timeout: 4s
topics: {orders: 6}
groups:
  billing:
    client: librdkafka
    assignor: cooperative-sticky
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, join: b}
  - {at: 2m, join: c, protocol: consumer}
