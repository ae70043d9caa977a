description: The id-mod partitioner reads the id from the value, so each id keeps to one partition.
topics: {orders: 3}
groups:
  billing:
    members: [a, b, c]
producers:
  shop: {topic: orders, rate: 100, keys: 10, keyed: false, partitioner: id-mod}
until: 20s
