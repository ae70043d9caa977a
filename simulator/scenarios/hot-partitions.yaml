description: >-
  After a minute two partitions turn hot, and one member has both. The counts are even, so nothing
  moves, and that member falls ever further behind. See hot-partitions-cured.
topics: {orders: 6}
groups:
  billing:
    assignor: cooperative-sticky
    client: group-consumer
    rate: 90
    batch_size: 50
    members: [a, b, c]
producers:
  shop: {topic: orders, rate: 30, partitioner: id-mod, keys: 600}
  sale: {topic: orders, rate: 120, partitioner: id-mod, keys: 2, start: 1m}
until: 5m
