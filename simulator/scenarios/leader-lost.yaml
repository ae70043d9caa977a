description: >-
  Three topics lose their leader. With acks 0 or 1, what the followers had yet to copy is gone
  although the producer was content. With acks all, the cure, it is sent again and kept once.
brokers: 3
cluster: {replication_delay: 200ms}
topics:
  acks-0: {partitions: 1, replicas: 3, placement: [[1, 2, 3]]}
  acks-1: {partitions: 1, replicas: 3, placement: [[1, 2, 3]]}
  acks-all: {partitions: 1, replicas: 3, placement: [[1, 2, 3]], min_insync_replicas: 2}
groups:
  acks-0: {topics: [acks-0], members: [a]}
  acks-1: {topics: [acks-1], members: [a]}
  acks-all: {topics: [acks-all], members: [a]}
producers:
  careless: {topic: acks-0, acks: 0}
  hasty: {topic: acks-1, acks: 1}
  careful: {topic: acks-all, acks: all}
events:
  - {at: 10s, crash_broker: 1, down: 15s}
until: 30s
