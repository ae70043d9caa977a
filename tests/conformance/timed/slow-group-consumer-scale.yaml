description: Two members fall behind, and two more join.
topics: {orders: 12}
groups:
  billing:
    client: group-consumer
    hand_over: false
    assignor: cooperative-sticky
    rate: 7
    members: 2
producers:
  shop: {topic: orders, rate: 20, keys: 500, start: 15s, until: 70s}
events:
  - {at: 40s, scale: 4}
