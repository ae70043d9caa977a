"""The requests of the consumer protocol (KIP-848), for which kafka-python has no classes."""

from kafka.protocol.api_message import ApiMessage

from assignors.network import schemas

CLASSIC_MEMBER_TYPE = 0


class ConsumerGroupHeartbeatRequest(ApiMessage, load_json=schemas):
    pass


class ConsumerGroupHeartbeatResponse(ApiMessage, load_json=schemas):
    pass


class ConsumerGroupDescribeRequest(ApiMessage, load_json=schemas):
    pass


class ConsumerGroupDescribeResponse(ApiMessage, load_json=schemas):
    pass
