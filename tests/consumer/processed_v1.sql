-- The tables as release 0.1 writes them. Never edit this file: every later release must read it.
CREATE TABLE kafka_processed_positions_v1 (
    group_id VARCHAR(255) NOT NULL,
    topic VARCHAR(249) NOT NULL,
    partition_id INTEGER NOT NULL,
    last_offset BIGINT NOT NULL,
    newest_timestamp_ms BIGINT NOT NULL,
    PRIMARY KEY (group_id, topic, partition_id)
);
CREATE TABLE kafka_processed_messages_v1 (
    id_sha256 VARCHAR(64) NOT NULL,
    group_id VARCHAR(255) NOT NULL,
    topic VARCHAR(249) NOT NULL,
    processed_at_ms BIGINT NOT NULL,
    PRIMARY KEY (id_sha256, group_id, topic)
);
CREATE INDEX kafka_processed_messages_v1_age ON kafka_processed_messages_v1 (processed_at_ms);
INSERT INTO kafka_processed_positions_v1 VALUES ('billing', 'orders', 0, 2, 1002);
-- The id 42
INSERT INTO kafka_processed_messages_v1 (group_id, topic, id_sha256, processed_at_ms)
    VALUES ('billing', 'orders', '73475cb40a568e8da8a045ced110137e159f890ac4da883b6b17dc651b3a8049', 1700000000000);
-- The id café
INSERT INTO kafka_processed_messages_v1 (group_id, topic, id_sha256, processed_at_ms)
    VALUES ('billing', 'orders', '850f7dc43910ff890f8879c0ed26fe697c93a067ad93a7d50f466a7028a9bf4e', 1700000000000);
-- The id 12345678-1234-5678-1234-567812345678
INSERT INTO kafka_processed_messages_v1 (group_id, topic, id_sha256, processed_at_ms)
    VALUES ('billing', 'orders', '749408f8a9da785412c79bcdefaacb92b0592faa964806e2f2129b1bc476214d', 1700000000000);
