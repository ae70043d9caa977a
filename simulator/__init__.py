"""An offline Kafka group coordinator that replays rebalances and judges them."""
