description: A member works alone, and then a second one joins.
topics: {orders: 4}
groups:
  billing:
    members: [a]
events:
  - {at: 30s, join: b}
