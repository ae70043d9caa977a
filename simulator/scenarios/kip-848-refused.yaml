description: >-
  librdkafka's cooperative-sticky puts user data in its assignments, so the broker will not convert
  the group, and the first new member dies. Stop the whole group to change its protocol.
topics: {orders: 6}
groups:
  billing:
    client: librdkafka
    assignor: cooperative-sticky
    members: [a, b, c]
events:
  - {at: 1m, restart: a, protocol: consumer}
expect: {forbid: [refused]}
