description: Growth on GroupConsumer.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 4}
groups:
  billing:
    assignor: roundrobin
    client: group-consumer
    hand_over: false
    metadata_max_age: 1s
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, join: b}
  - {at: 2m, grow: orders, partitions: 7}
  - {at: 3m, leave: a}
  - {at: 4m, grow: orders, partitions: 9}
