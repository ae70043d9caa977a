description: >-
  Six members share three partitions. Three have nothing to do while the others fall behind.
  See idle-members-cured.
topics: {orders: 3}
groups:
  billing: {rate: 25, batch_size: 50, members: 6}
producers:
  shop: {topic: orders, rate: 100, keys: 60, partitioner: id-mod}
until: 1m
