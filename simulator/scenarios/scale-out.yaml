description: A group grows from two members to six, and shrinks to three.
topics: {orders: 12, payments: 6}
groups:
  billing:
    assignor: cooperative-sticky
    members: 2
events:
  - {at: 1m, scale: 6}
  - {at: 5m, scale: 3, every: 30s}
