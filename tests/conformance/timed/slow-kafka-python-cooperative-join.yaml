description: Two members fall behind, and a third joins.
topics: {orders: 6}
groups:
  billing:
    client: kafka-python
    assignor: cooperative-sticky
    rate: 9
    batch_size: 20
    members: 2
producers:
  shop: {topic: orders, rate: 24, keys: 300, start: 12s, until: 52s}
events:
  - {at: 30s, join: spare}
