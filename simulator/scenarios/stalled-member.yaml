description: >-
  A member freezes for longer than its session. It wakes with a batch in hand, and works through
  records that its successor has already handled. See stalled-member-cured.
topics: {orders: 4}
groups:
  billing:
    assignor: cooperative-sticky
    session_timeout: 10s
    rate: 60
    batch_size: 100
    members: [a, b]
producers:
  shop: {topic: orders, rate: 100, keys: 40, partitioner: id-mod}
events:
  - {at: 14s, stall: a, for: 30s}
until: 1m
