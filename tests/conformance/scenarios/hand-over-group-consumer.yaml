description: Records flow through a round, and are committed before they move.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 6}
groups:
  billing:
    assignor: cooperative-sticky
    client: group-consumer
    hand_over: false
    commit_interval: 1s
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
producers:
  shop: {topic: orders, rate: 10, keys: 20, start: 1m, until: 69s}
events:
  - {at: 62s, join: b}
  - {at: 66s, leave: a}
