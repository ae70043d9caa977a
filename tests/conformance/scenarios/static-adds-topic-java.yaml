description: A topic added across a restart waits for the next rebalance.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 5, audit: 3}
groups:
  billing:
    assignor: range
    client: java
    static: true
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, join: b, topics: [orders]}
  - {at: 2m, restart: b, down: 1s, topics: [orders, audit]}
  - {at: 3m, join: c}
