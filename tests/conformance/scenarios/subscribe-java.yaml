description: Subscriptions change on Java's client.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 5, audit: 3}
groups:
  billing:
    assignor: cooperative-sticky
    client: java
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, join: b}
  - {at: 2m, subscribe: b, topics: [orders]}
  - {at: 3m, subscribe: a, topics: [audit]}
  - {at: 4m, subscribe: b, topics: [orders, audit]}
