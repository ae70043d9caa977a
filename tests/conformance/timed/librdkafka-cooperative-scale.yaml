description: Three members become six, then four.
topics: {orders: 12}
groups:
  billing:
    client: librdkafka
    assignor: cooperative-sticky
    batch_size: 1
    members: 3
producers:
  shop: {topic: orders, rate: 20, keys: 500, start: 15s, until: 60s}
events:
  - {at: 25s, scale: 6, every: 4s}
  - {at: 50s, scale: 4}
