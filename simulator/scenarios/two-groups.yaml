description: Each group has its own commits, so each gets every record once.
topics: {orders: 4}
groups:
  billing: {members: [a, b]}
  shipping: {members: [a]}
producers:
  shop: {topic: orders, rate: 100, keys: 40, partitioner: id-mod}
until: 20s
expect: {forbid: [duplicate, loss]}
