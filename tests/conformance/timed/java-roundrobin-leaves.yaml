description: Two members of five leave, one after the other.
topics: {orders: 10}
groups:
  billing:
    client: java
    assignor: roundrobin
    members: 5
producers:
  shop: {topic: orders, rate: 30, keys: 300, start: 12s, until: 50s}
events:
  - {at: 22s, leave: member-1}
  - {at: 35s, leave: member-3}
