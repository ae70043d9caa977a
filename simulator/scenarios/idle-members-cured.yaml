description: With a partition for each member, the same six keep up.
topics: {orders: 6}
groups:
  billing: {rate: 25, batch_size: 50, members: 6}
producers:
  shop: {topic: orders, rate: 100, keys: 60, partitioner: id-mod}
until: 1m
