description: >-
  A static member restarts with one more topic. The coordinator stores the new subscription without
  a rebalance, so nobody reads that topic.
topics: {orders: 2, refunds: 2}
groups:
  billing:
    static: true
    topics: [orders]
    members: [pod-0, pod-1]
events:
  - {at: 30s, restart: pod-1, topics: [orders, refunds]}
