description: One member of four crashes, and another joins meanwhile.
topics: {orders: 16}
groups:
  billing:
    client: java
    protocol: consumer
    members: 4
producers:
  shop: {topic: orders, rate: 30, keys: 300, start: 12s, until: 78s}
events:
  - {at: 21s, crash: member-2}
  - {at: 36s, join: spare}
