description: Three members restart in turn under the new protocol.
topics: {orders: 12}
groups:
  billing:
    client: java
    assignor: cooperative-sticky
    rate: 8
    members: 3
producers:
  shop: {topic: orders, rate: 20, keys: 500, start: 15s, until: 75s}
events:
  - {at: 25s, rolling_restart: all, every: 14s, protocol: consumer}
