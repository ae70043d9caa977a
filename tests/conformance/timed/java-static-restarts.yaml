description: Static members restart in turn, without a rebalance.
topics: {orders: 8}
groups:
  billing:
    client: java
    assignor: cooperative-sticky
    static: true
    members: 4
producers:
  shop: {topic: orders, rate: 30, keys: 300, start: 12s, until: 62s}
events:
  - {at: 20s, rolling_restart: all, down: 6s, every: 9s}
