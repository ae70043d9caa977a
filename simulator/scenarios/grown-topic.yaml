description: >-
  A topic grows under a backlog. Keys move to the new, empty partitions, where their later records
  overtake the earlier ones. See grown-topic-cured.
topics: {orders: 4}
groups:
  billing:
    rate: 30
    batch_size: 50
    metadata_max_age: 5s
    members: [a, b]
producers:
  shop: {topic: orders, rate: 100, keys: 50, partitioner: key, metadata_max_age: 5s}
events:
  - {at: 30s, grow: orders, partitions: 6}
until: 1m
