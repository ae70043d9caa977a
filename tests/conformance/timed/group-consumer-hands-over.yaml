description: One member of three hands over and leaves, and later another joins.
topics: {orders: 9}
groups:
  billing:
    client: group-consumer
    assignor: cooperative-sticky
    members: 3
producers:
  shop: {topic: orders, rate: 30, keys: 300, start: 12s, until: 52s}
events:
  - {at: 22s, leave: member-0}
  - {at: 38s, join: spare}
