description: A GroupConsumer leader meets a topic that it does not read.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 5, audit: 3}
groups:
  billing:
    assignor: cooperative-sticky
    client: group-consumer
    hand_over: false
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: {a: {topics: [orders]}}
events:
  - {at: 1m, join: b, topics: [orders, audit]}
  - {at: 2m, join: c, topics: [audit]}
  - {at: 3m, leave: a}
