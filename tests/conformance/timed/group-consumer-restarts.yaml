description: Three members restart in turn.
topics: {orders: 12}
groups:
  billing:
    client: group-consumer
    hand_over: false
    assignor: cooperative-sticky
    members: 3
producers:
  shop: {topic: orders, rate: 20, keys: 500, start: 15s, until: 70s}
events:
  - {at: 25s, rolling_restart: all, every: 14s}
