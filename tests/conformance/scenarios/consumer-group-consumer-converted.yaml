description: GroupConsumer is a classic member of a group that converts and turns back.
cluster:
  initial_rebalance_delay: 0s
  consumer_heartbeat_interval: 500ms
  consumer_session_timeout: 4s
  consumer_assignment_interval: 0s
topics: {orders: 6}
groups:
  billing:
    protocol: classic
    client: group-consumer
    hand_over: false
    assignor: cooperative-sticky
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, join: b, protocol: consumer, client: java}
  - {at: 2m, leave: b}
