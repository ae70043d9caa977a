description: Static and dynamic members of both clients start together.
cluster: {initial_rebalance_delay: 3s}
topics: {orders: 6}
groups:
  billing:
    assignor: cooperative-sticky
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: {a: {}, b: {static: true}, c: {client: java}}
events:
  - {at: 1m, crash: b}
