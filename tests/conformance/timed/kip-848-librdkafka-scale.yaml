description: Two members become four, then three.
topics: {orders: 10}
groups:
  billing:
    client: librdkafka
    protocol: consumer
    batch_size: 1
    members: 2
producers:
  shop: {topic: orders, rate: 25, keys: 300, start: 12s, until: 58s}
events:
  - {at: 21s, scale: 4, every: 6s}
  - {at: 44s, scale: 3}
