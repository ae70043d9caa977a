description: A tied vote, then a majority for each strategy in turn.
cluster: {initial_rebalance_delay: 0s}
topics: {orders: 5, audit: 3}
groups:
  billing:
    assignor: [range, roundrobin]
    client: librdkafka
    session_timeout: 4s
    heartbeat_interval: 300ms
    members: [a]
events:
  - {at: 1m, join: b, assignor: [roundrobin, range]}
  - {at: 2m, join: c, assignor: [roundrobin, range]}
  - {at: 3m, join: [d, e]}
