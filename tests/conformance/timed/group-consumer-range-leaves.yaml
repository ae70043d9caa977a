description: Two members of four leave, one after the other.
topics: {orders: 10}
groups:
  billing:
    client: group-consumer
    assignor: range
    members: 4
producers:
  shop: {topic: orders, rate: 30, keys: 300, start: 12s, until: 48s}
events:
  - {at: 22s, leave: member-0}
  - {at: 33s, leave: member-2}
