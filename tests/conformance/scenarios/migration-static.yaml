description: A static restart rebalances only when it changes the vote.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 6}
groups:
  billing:
    assignor: range
    static: true
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, join: b}
  - {at: 2m, restart: a, down: 1s, assignor: [roundrobin, range]}
  - {at: 3m, restart: b, down: 1s, assignor: [roundrobin, range]}
  - {at: 4m, restart: a, down: 1s, assignor: roundrobin}
