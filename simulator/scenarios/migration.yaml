description: >-
  A live group moves from range to cooperative-sticky in two deploys: the first adds the new
  strategy, the second removes the old one.
topics: {orders: 6}
groups:
  billing:
    assignor: range
    members: [a, b]
events:
  - {at: 1m, rolling_restart: all, assignor: [cooperative-sticky, range]}
  - {at: 5m, rolling_restart: all, assignor: cooperative-sticky}
expect: {forbid: [refused]}
