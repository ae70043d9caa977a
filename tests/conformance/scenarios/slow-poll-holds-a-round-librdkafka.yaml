description: A round waits for a member that heartbeats but does not poll.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 6}
groups:
  billing:
    assignor: cooperative-sticky
    client: librdkafka
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, join: b}
  - {at: 2m, slow_poll: b, for: 7s}
  - {at: 122s, join: c}
