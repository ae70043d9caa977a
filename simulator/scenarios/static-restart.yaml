description: >-
  Static members restart within their session timeout, so the deploy needs no rebalance. Then one
  stays away for longer, and only its partitions are lent out.
topics: {orders: 6}
groups:
  billing:
    assignor: {name: id-mod, slots: 3}
    static: true
    members: [pod-0, pod-1, pod-2]
events:
  - {at: 30s, rolling_restart: all, down: 10s}
  - {at: 3m, restart: pod-1, down: 2m}
