description: >-
  The way back from the consumer protocol. When the last new member has left, the group turns
  classic, and the members' own assignor takes over.
topics: {orders: 6}
groups:
  billing:
    protocol: consumer
    members: [a, b, c]
events:
  - {at: 1m, rolling_restart: all, protocol: classic, assignor: cooperative-sticky}
expect: {forbid: [refused, overlap, unread]}
