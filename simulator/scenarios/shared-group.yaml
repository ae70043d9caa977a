description: >-
  Billing and shipping each need every order, but share one group id, so each sees only a part.
  See two-groups for the cure.
topics: {orders: 4}
groups:
  shop:
    members: [billing, shipping]
producers:
  shop: {topic: orders, rate: 100, keys: 40, partitioner: id-mod}
until: 20s
