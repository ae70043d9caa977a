description: Static members restart on librdkafka.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 6}
groups:
  billing:
    assignor: cooperative-sticky
    client: librdkafka
    static: true
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, join: b}
  - {at: 2m, restart: b, down: 1s}
  - {at: 3m, restart: a, down: 1s, graceful: false}
  - {at: 4m, restart: b, down: 7s}
