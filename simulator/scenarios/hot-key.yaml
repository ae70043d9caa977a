description: >-
  One key takes 40% of the records. Its member has as many partitions as the others, and falls ever
  further behind while they idle. See hot-key-cured.
topics: {orders: 9}
groups:
  billing:
    assignor: cooperative-sticky
    rate: 90
    batch_size: 50
    members: [a, b, c]
producers:
  shop:
    topic: orders
    rate: 200
    partitioner: id-mod
    keys: {count: 900, distribution: hot, share: 0.4}
until: 2m
