"""What one client or API writes, all the others read back the same."""

import time
from dataclasses import replace

from processes import eventually
from records import Record

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
ACKS = ["0", "1", "all"]


def an_hour_ago():
    return int(time.time() * 1000) - 3_600_000


def read_with_each(clients, topic, since="start"):
    readers = {client: client.reader(topic, since) for client in clients.values()}
    return {client.name: client.records(reader) for client, reader in readers.items()}


def assert_all_read(clients, cluster, topic, expected):
    """`expected` has offsets, which are checked too."""
    results = read_with_each(clients, topic) | {"skidway": cluster.consume(topic), "grpc": cluster.consume_plain(topic)}
    for reader, records in results.items():
        assert records == expected, reader
        assert [record.offset for record in records] == [record.offset for record in expected], reader


def test_every_codec_and_acks_level_of_every_client(clients, cluster, topic):
    cluster.create_topic(topic)
    written = {}
    for turn, codec in enumerate(CODECS):
        # Long runs of one letter, as a client sends what does not shrink without compressing it.
        batches = {
            name: [Record(f"{name}/{codec}".encode(), b"%d" % number + b"x" * 500) for number in range(20)]
            for name in [*clients, "skidway"]
        }
        producers = [
            client.produce(topic, batches[client.name], codec, ACKS[(turn + index) % len(ACKS)])
            for index, client in enumerate(clients.values())
        ]
        cluster.produce(topic, batches["skidway"], "-z", codec)
        for producer in producers:
            producer.succeed()
        written |= {records[0].key: records for records in batches.values()}

    total = sum(map(len, written.values()))
    eventually("the writes with acks 0 and 1", lambda: len(cluster.consume(topic)) >= total)
    stored = cluster.consume(topic)
    for key, records in written.items():
        assert [record.value for record in stored if record.key == key] == [record.value for record in records], key
    for batch in cluster.stored_batches(topic):
        writer, codec = stored[batch["base_offset"]].key.decode().split("/")
        assert batch["compression"] == codec, writer
    assert_all_read(clients, cluster, topic, stored)


def test_nulls_headers_and_timestamps_pass_between_the_apis(clients, cluster, topic):
    cluster.create_topic(topic)
    start = an_hour_ago()
    records = [
        Record(b"key", b"value", start),
        Record(None, b"no key", start + 1),
        Record(b"", b"an empty key", start - 5000),
        Record(b"an empty value", b"", start + 2),
        Record(b"a tombstone", None, start + 2),
        Record(b"\xff\x00\xfe", b"\x00\x80 not UTF-8", start + 3),
        Record("ключ".encode(), b"headers", start + 4, (("a", b"1"), ("größe", b"\xff"), ("a", b"2"), ("empty", b""))),
        Record(b"key", b"a null header", start + 5, (("null", None),)),
        Record(None, None, start + 6),
    ]
    cluster.produce(topic, records)
    cluster.produce_plain(topic, records)
    for name in ["java", "confluent-kafka", "franz-go"]:
        clients[name].produce(topic, records).succeed()
    # kafka-python itself refuses the last two.
    clients["kafka-python"].produce(topic, records[:-2]).succeed()

    expected = [replace(record, offset=offset) for offset, record in enumerate(records * 5 + records[:-2])]
    assert_all_read(clients, cluster, topic, expected)


def test_a_key_lands_in_the_same_partition_through_grpc_and_java(clients, cluster, topic):
    cluster.create_topic(topic, partitions=7)
    # Every length modulo 4 and every byte, because murmur2 goes wrong at the tail and at signs.
    keys = [b"", *(b"order-%d" % number for number in range(1000))]
    keys += [bytes([byte]) * length for byte in range(256) for length in (1, 2, 3, 4, 7)]
    java = clients["java"].produce(topic, [Record(key, b"java") for key in keys])
    cluster.produce(topic, [Record(key, b"skidway") for key in keys])
    cluster.produce_plain(topic, [Record(key, b"grpc") for key in keys])
    java.succeed()

    places = {b"java": {}, b"skidway": {}, b"grpc": {}}
    for record in cluster.consume(topic):
        places[record.value][record.key] = record.partition
    assert places[b"java"].keys() == set(keys)
    assert set(places[b"java"].values()) == set(range(7))
    assert places[b"skidway"] == places[b"java"]
    assert places[b"grpc"] == places[b"java"]


def test_reading_from_a_time_starts_inside_a_compressed_batch(clients, cluster, topic):
    cluster.create_topic(topic)
    start = an_hour_ago()
    records = [Record(b"key", b"x" * 200, start + millis) for millis in (0, 10, 20, 30, 15, 40)]
    cluster.produce(topic, records, "-z", "zstd")
    for reader, found in read_with_each(clients, topic, since=start + 21).items():
        assert found == records[3:], reader


def test_a_compacted_topic_reads_to_its_end(clients, cluster, topic):
    settings = ["cleanup.policy=compact", "max.compaction.lag.ms=1s", "delete.retention.ms=0", "segment.ms=500"]
    cluster.create_topic(topic, settings=settings)
    now = an_hour_ago()
    # Gaps at the start, inside a batch, in place of a whole batch, and at the end.
    batches = [["a", "b"], ["kept-1", "a", "kept-2", "b"], ["a", "b"], ["kept-3", "a"]]
    for keys in batches:
        cluster.produce(topic, [Record(key.encode(), b"x" * 200, now) for key in keys], "-z", "lz4")
    cluster.produce(topic, [Record(b"a", None, now), Record(b"b", None, now)])
    kept = [Record(b"kept-%d" % number, b"x" * 200, now, offset=at) for number, at in [(1, 2), (2, 4), (3, 8)]]
    eventually("compaction", lambda: cluster.consume(topic) == kept)

    # franz-go does not tell its position, so it can only be seen to cross the last gap once a record follows.
    assert_all_read({name: clients[name] for name in clients if name != "franz-go"}, cluster, topic, kept)
    last = Record(b"last", b"", now, offset=12)
    cluster.produce(topic, [last])
    assert_all_read({"franz-go": clients["franz-go"]}, cluster, topic, [*kept, last])
