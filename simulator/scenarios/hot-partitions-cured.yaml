description: >-
  The members measure their partitions. Once the skew has lasted for the cool-down, one of them
  asks for a rebalance, the hot partitions are parted, and the group catches up.
topics: {orders: 6}
groups:
  billing:
    assignor: {name: weighted, load: rate}
    client: group-consumer
    rate: 90
    batch_size: 50
    members: [a, b, c]
producers:
  shop: {topic: orders, rate: 30, partitioner: id-mod, keys: 600}
  sale: {topic: orders, rate: 120, partitioner: id-mod, keys: 2, start: 1m}
until: 5m
