description: The broker's range assignor, with static members first.
cluster:
  initial_rebalance_delay: 0s
  consumer_heartbeat_interval: 500ms
  consumer_session_timeout: 4s
  consumer_assignment_interval: 0s
topics: {orders: 5, audit: 3}
groups:
  billing:
    protocol: consumer
    client: java
    remote_assignor: range
    members: [a]
events:
  - {at: 1m, join: b}
  - {at: 2m, join: z, static: true}
  - {at: 3m, leave: a}
