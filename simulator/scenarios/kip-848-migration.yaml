description: >-
  A group of Java consumers moves to the consumer protocol (KIP-848) in one rolling restart. The
  first new member converts the group, and from then on the broker assigns for old and new alike.
topics: {orders: 6}
groups:
  billing:
    client: java
    assignor: cooperative-sticky
    members: [a, b, c]
events:
  - {at: 1m, rolling_restart: all, protocol: consumer}
expect: {forbid: [refused, overlap, unread]}
