description: >-
  Records carry their id only in the value, so the default partitioner scatters each id and its
  records are handled out of order. See unkeyed-cured.
topics: {orders: 3}
groups:
  billing:
    members: [a, b, c]
producers:
  shop: {topic: orders, rate: 100, keys: 10, keyed: false}
until: 20s
