description: The leader learns of another member's topic only after assigning.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 5, audit: 3}
groups:
  billing:
    assignor: roundrobin
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: {a: {topics: [orders]}}
events:
  - {at: 1m, join: b, topics: [orders, audit]}
  - {at: 2m, join: c, topics: [audit]}
  - {at: 3m, leave: a}
