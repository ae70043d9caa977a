description: Fencing on librdkafka.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 6}
groups:
  billing:
    assignor: cooperative-sticky
    client: librdkafka
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: {a: {instance_id: pod-0}}
events:
  - {at: 1m, join: b, instance_id: pod-1}
  - {at: 2m, join: c, instance_id: pod-1}
  - {at: 3m, join: d, instance_id: pod-0}
