description: One member of four crashes.
topics: {orders: 12}
groups:
  billing:
    client: group-consumer
    assignor: cooperative-sticky
    rate: 10
    members: 4
producers:
  shop: {topic: orders, rate: 20, keys: 500, start: 15s, until: 80s}
events:
  - {at: 28s, crash: member-1}
