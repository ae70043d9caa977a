description: One member of three restarts while all are nearly busy.
topics: {orders: 9}
groups:
  billing:
    client: java
    assignor: roundrobin
    rate: 12
    batch_size: 50
    members: 3
producers:
  shop: {topic: orders, rate: 28, keys: 300, start: 12s, until: 55s}
events:
  - {at: 24s, restart: member-1, down: 12s}
