description: >-
  No assignor can stop a frozen member from waking. Under effectively-once its database refuses
  what the successor has already applied, so the overlap does no harm.
topics: {orders: 4}
groups:
  billing:
    assignor: cooperative-sticky
    delivery: effectively-once
    session_timeout: 10s
    rate: 60
    batch_size: 100
    members: [a, b]
producers:
  shop: {topic: orders, rate: 100, keys: 40, partitioner: id-mod}
events:
  - {at: 14s, stall: a, for: 30s}
until: 1m
expect: {forbid: [duplicate, loss, order]}
