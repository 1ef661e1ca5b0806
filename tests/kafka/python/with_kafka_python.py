"""kafka-python, behind the commands that clients.py describes."""

import logging

import stdio
from kafka import ConsumerRebalanceListener, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.coordinator.assignors.range import RangePartitionAssignor

ASSIGNORS = {"eager": RangePartitionAssignor, "cooperative": CooperativeStickyAssignor}


class Announcer(ConsumerRebalanceListener):
    def on_partitions_assigned(self, assigned):
        stdio.announce("assigned", assigned)

    def on_partitions_revoked(self, revoked):
        stdio.announce("revoked", revoked)


def produce(brokers, topic, codec, acks):
    producer = KafkaProducer(
        bootstrap_servers=brokers.split(","),
        compression_type=None if codec == "none" else codec,
        acks=-1 if acks == "all" else int(acks),
        enable_idempotence=acks == "all",
    )
    sent = [
        producer.send(topic, value, key, headers, timestamp_ms=timestamp)
        for timestamp, key, value, headers in stdio.records()
    ]
    for outcome in sent:
        outcome.get()
    producer.close()


def read(brokers, topic, since):
    consumer = KafkaConsumer(bootstrap_servers=brokers.split(","))
    partition = TopicPartition(topic, 0)
    consumer.assign([partition])
    if since == "start":
        consumer.seek_to_beginning()
    else:
        consumer.seek(partition, consumer.offsets_for_times({partition: int(since)})[partition].offset)
    end = consumer.end_offsets([partition])[partition]
    while consumer.position(partition) < end:
        poll(consumer)
    consumer.close()


def member(brokers, topic, group, assignor, instance):
    consumer = KafkaConsumer(
        bootstrap_servers=brokers.split(","),
        group_id=group,
        group_instance_id=instance or None,
        partition_assignment_strategy=[ASSIGNORS[assignor]],
        auto_offset_reset="earliest",
        heartbeat_interval_ms=500,
    )
    consumer.subscribe([topic], listener=Announcer())
    running = stdio.watch_input()
    while running():
        poll(consumer)
    consumer.close()


def transact(brokers, topic):
    producer = KafkaProducer(bootstrap_servers=brokers.split(","), transactional_id=topic, max_block_ms=600_000)
    producer.init_transactions()


def poll(consumer):
    for records in consumer.poll(timeout_ms=200).values():
        for each in records:
            stdio.print_record(each.partition, each.offset, each.timestamp, each.key, each.value, each.headers)


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    stdio.run(produce, read, member, transact)
