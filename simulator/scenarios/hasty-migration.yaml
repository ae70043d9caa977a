description: >-
  The same move in one deploy. The first new member shares no strategy with the old ones, and is
  refused. See migration for the cure.
topics: {orders: 6}
groups:
  billing:
    assignor: range
    members: [a, b]
events:
  - {at: 1m, rolling_restart: all, assignor: cooperative-sticky}
expect: {forbid: [refused]}
