description: >-
  The producer's partition count is pinned, so growing the topic moves no key. Lift the pin once
  the backlog is gone.
topics: {orders: 4}
groups:
  billing:
    rate: 30
    batch_size: 50
    metadata_max_age: 5s
    members: [a, b]
producers:
  shop:
    topic: orders
    rate: 100
    keys: 50
    partitioner: {name: key, partitions: 4}
    metadata_max_age: 5s
events:
  - {at: 30s, grow: orders, partitions: 6}
until: 1m
