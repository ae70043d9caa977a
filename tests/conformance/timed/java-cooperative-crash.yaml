description: One member of three crashes.
topics: {orders: 12}
groups:
  billing:
    client: java
    assignor: cooperative-sticky
    members: 3
producers:
  shop: {topic: orders, rate: 20, keys: 500, start: 15s, until: 80s}
events:
  - {at: 28s, crash: member-1}
