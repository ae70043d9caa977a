description: >-
  Under the consumer protocol, a static member that crashes cannot return until its session has
  expired, so a quick restart dies. A restart after a clean shutdown works, as the first one shows.
topics: {orders: 6}
groups:
  billing:
    protocol: consumer
    static: true
    members: [pod-0, pod-1, pod-2]
events:
  - {at: 1m, restart: pod-0, down: 10s}
  - {at: 2m, restart: pod-1, down: 10s, graceful: false}
expect: {forbid: [refused]}
