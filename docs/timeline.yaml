description: A deploy restarts four consumers in turn, and then one of them freezes.
topics: {orders: 5, refunds: 3, returns: 5}
groups:
  billing:
    assignor: range
    session_timeout: 10s
    rate: 52
    batch_size: 50
    members: {pod: {count: 4}}
producers:
  shop: {topic: orders, rate: 55, keys: 5000, start: 6s}
  support: {topic: refunds, rate: 36, keys: 5000, start: 6s}
  depot: {topic: returns, rate: 55, keys: 5000, start: 6s}
events:
  - {at: 17s, rolling_restart: all, down: 11s, every: 22s}
  - {at: 107s, stall: pod-2, for: 22s}
until: 145s
