description: One member of three crashes.
topics: {orders: 6}
groups:
  billing:
    client: kafka-python
    assignor: roundrobin
    session_timeout: 15s
    members: 3
producers:
  shop: {topic: orders, rate: 25, keys: 300, start: 12s, until: 55s}
events:
  - {at: 23s, crash: member-0}
