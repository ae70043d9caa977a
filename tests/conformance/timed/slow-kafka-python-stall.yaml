description: One member of four freezes for longer than its session.
topics: {orders: 12}
groups:
  billing:
    client: kafka-python
    assignor: range
    rate: 10
    members: 4
producers:
  shop: {topic: orders, rate: 20, keys: 500, start: 15s, until: 90s}
events:
  - {at: 28s, stall: member-1, for: 55s}
