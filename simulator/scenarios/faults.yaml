description: A crash, a slow poll, a network cut and a coordinator failover, one after another.
topics: {orders: 8}
groups:
  billing:
    assignor: cooperative-sticky
    max_poll_interval: 1m
    members: [a, b, c, d]
events:
  - {at: 30s, crash: a}
  - {at: 2m, slow_poll: b, for: 90s}
  - {at: 5m, cut: c, for: 1m}
  - {at: 7m, failover: billing, for: 5s}
