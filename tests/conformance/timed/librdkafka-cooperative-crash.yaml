description: One member of three crashes.
topics: {orders: 9}
groups:
  billing:
    client: librdkafka
    assignor: cooperative-sticky
    batch_size: 1
    session_timeout: 18s
    members: 3
producers:
  shop: {topic: orders, rate: 30, keys: 300, start: 12s, until: 58s}
events:
  - {at: 24s, crash: member-1}
