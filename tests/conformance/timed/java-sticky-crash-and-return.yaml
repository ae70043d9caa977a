description: A member crashes, and is back before its session ends.
topics: {orders: 9}
groups:
  billing:
    client: java
    assignor: sticky
    session_timeout: 20s
    members: 3
producers:
  shop: {topic: orders, rate: 25, keys: 300, start: 12s, until: 60s}
events:
  - {at: 24s, restart: member-2, graceful: false, down: 7s}
