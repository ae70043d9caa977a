description: >-
  The hot key has a topic and a member to itself, so nothing queues behind it. A key cannot be split
  without losing its order: if it outgrows one member, that member must be faster.
topics: {orders: 9, hot-orders: 1}
groups:
  billing:
    assignor: cooperative-sticky
    rate: 90
    batch_size: 50
    members:
      a: {topics: [hot-orders]}
      b: {topics: [orders]}
      c: {topics: [orders]}
producers:
  shop: {topic: orders, rate: 120, partitioner: id-mod, keys: 899}
  big-customer: {topic: hot-orders, rate: 80, partitioner: id-mod, keys: 1}
until: 2m
