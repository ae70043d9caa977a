description: One member of three crashes.
topics: {orders: 9}
groups:
  billing:
    client: group-consumer
    assignor: cooperative-sticky
    session_timeout: 15s
    members: 3
producers:
  shop: {topic: orders, rate: 40, keys: 300, start: 12s, until: 55s}
events:
  - {at: 24s, crash: member-0}
