"""Calls that write, read and trim partitions."""

from wire import batch, with_greatest_timestamp

from .topics import TIMEOUT

GZIP = 1
TRANSACTION = 1
LATEST, EARLIEST, MAX_TIMESTAMP = -1, -2, -3
DAY_MS = 86_400_000


def write(broker, name, records, topic="orders", partition=0, acks=-1, version=9):
    data = [{"name": topic, "partition_data": [{"index": partition, "records": records}]}]
    broker.ask(name, "Produce", version, transactional_id=None, acks=acks, topic_data=data, **TIMEOUT)


def produce(broker, now):
    one = batch(b"one", timestamp=now)
    write(broker, "with acks=all", batch(b"a", b"b", b"c", timestamp=now))
    write(broker, "compressed, with acks=1", batch(b"d" * 99, b"e" * 99, timestamp=now + 100, codec=GZIP), acks=1)
    write(broker, "at version 3", batch(b"f", timestamp=now + 50), version=3)
    write(broker, "with the broker's time", one, "stamped")
    write(broker, "with acks=2", one, acks=2)
    write(broker, "with acks=0 to a missing topic", one, "missing", acks=0)
    write(broker, "to a missing topic", one, "missing")
    write(broker, "to a missing partition", one, partition=9)
    write(broker, "with a wrong checksum", one[:-2] + b"?\0")
    write(broker, "of half a batch", one[:-5])
    write(broker, "of two batches", one + one)
    write(broker, "of nothing", b"")
    write(broker, "of too much", batch(b"x" * 2000, timestamp=now), "small")
    write(broker, "without a greatest timestamp, as older Sarama sends", with_greatest_timestamp(one, -1), "defaults")
    write(broker, "from tomorrow", batch(b"early", timestamp=now + DAY_MS))
    write(broker, "without a key to a compacted topic", batch(b"keyless", timestamp=now, key=None), "compacted")


def produce_idempotently(broker, now):
    def numbered(name, sequence, epoch=0, topic="orders", partition=1):
        records = batch(b"x", b"y", timestamp=now, producer_id=issued.producer_id, epoch=epoch, sequence=sequence)
        write(broker, name, records, topic, partition)

    issued = broker.ask("for idempotence", "InitProducerId", 4, transactional_id=None)
    known = {"producer_id": issued.producer_id, "producer_epoch": issued.producer_epoch}
    broker.ask("again", "InitProducerId", 4, transactional_id=None, **known)
    numbered("first in a sequence", 0)
    numbered("next in a sequence", 2)
    numbered("repeated", 0)
    numbered("after a gap", 10)
    numbered("in a new epoch, not from 0", 4, epoch=1)
    numbered("in a new epoch", 0, epoch=1)
    numbered("in an old epoch", 4)
    numbered("by an unknown producer, not from 0", 8, topic="defaults", partition=0)
    delete_before(broker, "up to the end", LATEST, partition=1)
    numbered("after its records are deleted", 2, epoch=1)

    broker.ask("of a transaction", "FindCoordinator", 3, key="payments", key_type=TRANSACTION)
    broker.ask("for transactions", "InitProducerId", 4, transactional_id="payments", transaction_timeout_ms=60_000)


def read(broker, name, offset, topic="orders", version=12, request=None, **fields):
    partition = {"partition": 0, "fetch_offset": offset, "partition_max_bytes": 1 << 20} | fields
    topics = [{"topic": topic, "partitions": [partition]}]
    broker.ask(name, "Fetch", version, topics=topics, **{"max_wait_ms": 50, "min_bytes": 1} | (request or {}))


def fetch(broker):
    read(broker, "from the start", 0)
    read(broker, "at version 4", 0, version=4)
    read(broker, "from inside a batch", 4)
    read(broker, "with room for one byte", 0, partition_max_bytes=1)
    read(broker, "at the end", 6)
    read(broker, "past the end", 7)
    read(broker, "before 0", -1)
    read(broker, "with the broker's time", 0, "stamped")
    read(broker, "of a missing topic", 0, "missing")
    read(broker, "of a missing partition", 0, partition=9)
    read(broker, "with a future epoch", 0, current_leader_epoch=5)
    read(broker, "of committed transactions", 5, request={"isolation_level": 1})
    read(broker, "opening a session", 5, request={"session_epoch": 0})
    read(broker, "in an unknown session", 5, request={"session_id": 12345, "session_epoch": 1})


def look_up(broker, name, timestamp, topic="orders", version=7, **fields):
    topics = [{"name": topic, "partitions": [{"partition_index": 0, "timestamp": timestamp} | fields]}]
    broker.ask(name, "ListOffsets", version, replica_id=-1, topics=topics)


def find_offsets(broker, now):
    def end_of_epoch(name, epoch, topic="orders", **fields):
        topics = [{"topic": topic, "partitions": [{"partition": 0, "leader_epoch": epoch} | fields]}]
        broker.ask(name, "OffsetForLeaderEpoch", 4, replica_id=-1, topics=topics)

    look_up(broker, "of the start", EARLIEST)
    look_up(broker, "of the end", LATEST)
    look_up(broker, "of the end at version 1", LATEST, version=1)
    look_up(broker, "of the latest time", MAX_TIMESTAMP)
    look_up(broker, "of a time inside a batch", now + 5)
    look_up(broker, "of a time inside a compressed batch", now + 105)
    look_up(broker, "of a time after the last", now + 1000)
    look_up(broker, "of the end of an empty log", LATEST, "small")
    look_up(broker, "of the latest time in an empty log", MAX_TIMESTAMP, "small")
    look_up(broker, "of a missing topic", LATEST, "missing")
    look_up(broker, "with a future epoch", LATEST, current_leader_epoch=5)
    end_of_epoch("of the current epoch", 0)
    end_of_epoch("of a future epoch", 5)
    end_of_epoch("of an empty log", 0, "small")
    end_of_epoch("of a missing topic", 0, "missing")
    end_of_epoch("from a future epoch", 0, current_leader_epoch=5)


def delete_before(broker, name, offset, topic="orders", partition=0):
    topics = [{"name": topic, "partitions": [{"partition_index": partition, "offset": offset}]}]
    broker.ask(name, "DeleteRecords", 2, topics=topics, **TIMEOUT)


def trim(broker):
    delete_before(broker, "inside a batch", 2)
    delete_before(broker, "before the start", 1)
    delete_before(broker, "past the end", 7)
    delete_before(broker, "of a missing topic", 0, "missing")
    delete_before(broker, "of a compacted topic", 0, "compacted")
    read(broker, "of a deleted offset", 1)
    read(broker, "of the new start", 2)
    look_up(broker, "of the new start", EARLIEST)
    broker.ask("of a partition", "DescribeLogDirs", 4, topics=[{"topic": "orders", "partitions": [0]}])
