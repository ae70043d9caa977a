description: Four members of thirty restart in turn.
topics: {orders: 90}
groups:
  billing:
    client: java
    assignor: cooperative-sticky
    members: 30
producers:
  shop: {topic: orders, rate: 40, keys: 500, start: 15s, until: 85s}
events:
  - {at: 25s, rolling_restart: [member-0, member-1, member-2, member-3], every: 14s}
