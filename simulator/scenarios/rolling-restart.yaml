description: Three members restart one after another, as in a deploy.
topics: {orders: 6}
groups:
  billing:
    assignor: cooperative-sticky
    members: [a, b, c]
events:
  - {at: 30s, rolling_restart: all, down: 10s, every: 30s}
