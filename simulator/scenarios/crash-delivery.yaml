description: >-
  The same crash in mid-batch under each delivery mode. At-most-once loses the rest of the batch,
  at-least-once repeats what was not committed, and effectively-once is the cure for both.
topics: {orders: 4}
groups:
  at-most-once: {delivery: at-most-once, rate: 60, batch_size: 100, members: [a, b]}
  at-least-once: {delivery: at-least-once, rate: 60, batch_size: 100, members: [a, b]}
  effectively-once: {delivery: effectively-once, rate: 60, batch_size: 100, members: [a, b]}
producers:
  shop: {topic: orders, rate: 100, keys: 40, partitioner: id-mod}
events:
  - {at: 14s, group: at-most-once, crash: a}
  - {at: 14s, group: at-least-once, crash: a}
  - {at: 14s, group: effectively-once, crash: a}
until: 30s
