description: One member of three is killed and returns while all are nearly busy.
topics: {orders: 9}
groups:
  billing:
    client: group-consumer
    assignor: cooperative-sticky
    rate: 12
    session_timeout: 12s
    members: 3
producers:
  shop: {topic: orders, rate: 28, keys: 300, start: 12s, until: 60s}
events:
  - {at: 24s, restart: member-1, graceful: false, down: 18s}
