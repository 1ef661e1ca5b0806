"""confluent-kafka, which is librdkafka, behind the commands that clients.py describes."""

import stdio
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Producer, TopicPartition

ASSIGNORS = {
    "eager": {"partition.assignment.strategy": "range", "heartbeat.interval.ms": 500},
    "cooperative": {"partition.assignment.strategy": "cooperative-sticky", "heartbeat.interval.ms": 500},
    "broker": {"group.protocol": "consumer"},
}


def produce(brokers, topic, codec, acks):
    config = {"compression.type": codec, "acks": acks, "enable.idempotence": acks == "all"}
    producer = Producer({"bootstrap.servers": brokers} | config)
    for timestamp, key, value, headers in stdio.records():
        producer.produce(topic, value, key, timestamp=timestamp or 0, headers=headers, on_delivery=check_delivery)
        producer.poll(0)
    producer.flush()


def check_delivery(error, _message):
    if error:
        raise KafkaException(error)


def read(brokers, topic, since):
    config = {"group.id": "unused", "enable.auto.commit": False, "enable.partition.eof": True, "check.crcs": True}
    consumer = Consumer({"bootstrap.servers": brokers} | config)
    if since == "start":
        consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
    else:
        consumer.assign(consumer.offsets_for_times([TopicPartition(topic, 0, int(since))]))
    while not (message := consumer.poll()).error() or message.error().code() != KafkaError._PARTITION_EOF:
        show(message)
    consumer.close()


def member(brokers, topic, group, assignor, instance):
    config = {"bootstrap.servers": brokers, "group.id": group, "auto.offset.reset": "earliest"}
    consumer = Consumer(config | ASSIGNORS[assignor] | ({"group.instance.id": instance} if instance else {}))
    consumer.subscribe(
        [topic],
        on_assign=lambda _, partitions: stdio.announce("assigned", partitions),
        on_revoke=lambda _, partitions: stdio.announce("revoked", partitions),
    )
    running = stdio.watch_input()
    while running():
        if (message := consumer.poll(0.2)) is not None:
            show(message)
    consumer.close()


def transact(brokers, topic):
    Producer({"bootstrap.servers": brokers, "transactional.id": topic}).init_transactions(600)


def show(message):
    if message.error():
        raise KafkaException(message.error())
    _, timestamp = message.timestamp()
    stdio.print_record(
        message.partition(), message.offset(), timestamp, message.key(), message.value(), message.headers()
    )


if __name__ == "__main__":
    stdio.run(produce, read, member, transact)
