description: Members read different topics, while topics are created, grown and deleted.
topics: {orders: 4, payments: 2}
groups:
  billing:
    assignor: cooperative-sticky
    metadata_max_age: 30s
    members:
      a: {topics: [orders]}
      b: {topics: [orders, payments]}
      c: {topics: [payments, refunds]}
events:
  - {at: 1m, create: refunds, partitions: 2}
  - {at: 2m, grow: orders, partitions: 6}
  - {at: 3m, subscribe: a, topics: [orders, refunds]}
  - {at: 4m, delete: payments}
