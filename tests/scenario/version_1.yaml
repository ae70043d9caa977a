# Every key of version 1. Later releases must open this file as it is: never edit it.
version: 1
description: All of version 1
seed: 7
cluster: {initial_rebalance_delay: 1s, network_delay: 2ms, replication_delay: 10ms, broker_session_timeout: 6s}
brokers: {1: a, 2: {rack: a}, 3: b}
topics:
  orders: {partitions: 4, replicas: 2, min_insync_replicas: 2, unclean_election: true}
  audit: {partitions: 2, placement: [[3, 1]]}
  old: 1
groups:
  billing:
    topics: [orders, audit]
    assignor: [{name: id-mod, slots: 3}, cooperative-sticky]
    client: incremental
    session_timeout: 10s
    heartbeat_interval: 1.5s
    max_poll_interval: 1m30s
    metadata_max_age: 5s
    delivery: effectively-once
    rate: 250
    batch_size: 10
    commit_interval: 0
    offset_reset: latest
    members:
      a: {instance_id: pod-0, rack: a, slot: 0, weight: 2, owns: {orders: "0-1,3", audit: 0}}
      b: {topics: orders, rack: b, owns: {orders: [2]}}
    lag: {orders: [5, 0, 0, 7], audit: 3}
  ads:
    static: true
    members:
      w: {count: 2, topics: [orders]}
    owners: {orders: "1,0,-,1"}
producers:
  shop:
    topic: orders
    partitioner: {name: key, hash: crc32}
    rate: 10
    keys: {count: 20, distribution: zipf, exponent: 1.2, share: 0.3}
    keyed: true
    start: 1s
    until: 2m
    acks: 1
    retries: 3
    idempotence: false
    max_in_flight: 1
    metadata_max_age: 1m
  listed:
    topic: audit
    rate: 2
    records:
      - {at: 4s, key: k, value: {id: 1}, headers: {h: v}}
      - {value: second}
events:
  - {at: 10s, group: billing, join: c, count: 1}
  - {at: 20s, group: billing, crash: c-0}
  - {at: 30s, group: billing, restart: b, down: 2s, graceful: false, assignor: cooperative-sticky}
  - {at: 40s, group: billing, stall: a, for: 1s}
  - {at: 41s, group: billing, slow_poll: b, for: 2s}
  - {at: 45s, group: billing, cut: [a, b], for: 3s}
  - {at: 50s, create: fresh, partitions: 1}
  - {at: 51s, group: billing, subscribe: b, topics: [fresh, orders]}
  - {at: 1m, grow: fresh, partitions: 2}
  - {at: 61s, delete: old}
  - {at: 70s, failover: ads, for: 2s}
  - {at: 80s, group: ads, rolling_restart: all, down: 1s, every: 5s}
  - {at: 90s, group: ads, scale: 4, every: 1s}
  - {at: 100s, crash_broker: 2}
  - {at: 110s, start_broker: 2}
  - {at: 2m, lose_rack: b, down: 5s}
  - {at: 3m, group: billing, leave: b}
until: 4m
expect: {forbid: [loss]}
