"""Kafka's own command-line tools. What they change is checked through Skidway's command line too."""

import json
import re
import time
from datetime import UTC, datetime

import pytest

from clients import java
from processes import Processes, eventually
from records import Record

GROUPS = "consumer.group.ConsumerGroupCommand"


@pytest.fixture(scope="module")
def jvm(built):
    with Processes() as processes:
        yield processes.start("Kafka's tools", [*java(built, heap_megabytes=256), "Tools"])


@pytest.fixture
def tool(jvm, cluster):
    """Runs a class of kafka-tools, checks its exit status, and returns its output."""

    def run(name, arguments, input="", status=0):
        call = {"tool": name, "arguments": ["--bootstrap-server", cluster.kafka_brokers, *arguments.split()]}
        answered = len(jvm.lines)
        jvm.write(json.dumps(call | {"input": input}).encode())
        (line,) = eventually(name, lambda: jvm.assert_running() or jvm.lines[answered:])
        outcome = json.loads(line)
        print(f"$ {name} {arguments}", outcome["output"], outcome["errors"], sep="\n")
        assert outcome["status"] == status
        if status == 0:
            # Some tools print a failure and exit with 0 all the same.
            assert "Exception" not in outcome["output"] + outcome["errors"]
        return outcome["output"] if status == 0 else outcome["output"] + outcome["errors"]

    return run


def table(output):
    """The rows of a table whose cells have no spaces."""
    header, *rows = [line.split() for line in output.splitlines() if line.strip()]
    return [dict(zip(header, row, strict=True)) for row in rows]


def fill(cluster, topic, count):
    """Creates a topic whose records are a second apart, and returns the time of the first."""
    start = (int(time.time()) - 3600) * 1000
    cluster.create_topic(topic)
    cluster.produce(topic, [Record(None, b"%d" % number, start + 1000 * number) for number in range(count)])
    return start


def test_topic_command(tool, cluster, topic):
    def topics(arguments, **options):
        return tool("TopicCommand", arguments, **options)

    create = f"--create --topic {topic} --partitions 2 --replication-factor 3 --config retention.ms=86400000"
    assert f"Created topic {topic}." in topics(f"{create} --config segment.index.bytes=1048576")
    assert cluster.describe(topic)["config"]["retention.ms"] == "86400000"
    assert "TopicExistsException" in topics(create, status=1)
    assert "InvalidReplicationFactor" in topics("--create --topic wide --replication-factor 4", status=1)
    assert topic in topics("--list").split()

    topics(f"--alter --topic {topic} --partitions 3")
    described = topics(f"--describe --topic {topic}")
    assert re.search(r"PartitionCount: 3\s+ReplicationFactor: 3\s+Configs: .*retention.ms=86400000", described)
    assert re.findall(r"Partition: (\d)\s+Leader: (\d)\s+Replicas: (\S+)", described) == [
        (str(each["partition"]), str(each["leader"]), ",".join(map(str, each["replicas"])))
        for each in cluster.describe(topic)["partitions"]
    ]
    assert topics(f"--describe --topic {topic} --under-replicated-partitions") == ""

    topics(f"--delete --topic {topic}")
    assert topic not in topics("--list").split()
    assert "does not exist" in topics(f"--describe --topic {topic}", status=1)


def test_config_command(tool, cluster, topic):
    def configs(arguments, **options):
        return tool("ConfigCommand", f"--entity-type topics --entity-name {topic} {arguments}", **options)

    def shown(arguments=""):
        return dict(re.findall(r"^ +([\w.]+)=(\S*) sensitive", configs(f"--describe {arguments}"), re.MULTILINE))

    cluster.create_topic(topic)
    settings = {"retention.ms": "7200000", "retention.min.ms": "60000", "retention.max.ms": "86400000"}
    added = configs("--alter --add-config " + ",".join(f"{name}={value}" for name, value in settings.items()))
    assert f"Completed updating config for topic {topic}." in added
    assert settings.items() <= cluster.describe(topic)["config"].items()
    assert shown() == settings

    assert "retention.max.ms" in configs("--alter --add-config retention.max.ms=1000", status=1)
    assert "retention.ms" in configs("--alter --add-config retention.mss=1", status=1)
    assert "retention.min.ms" in configs("--alter --delete-config retention.min.ms", status=1)
    configs("--alter --delete-config retention.ms --add-config cleanup.policy=[compact,delete]")
    assert shown().keys() == {"retention.min.ms", "retention.max.ms", "cleanup.policy"}
    assert {"retention.ms": "604800000", "cleanup.policy": "compact,delete"}.items() <= shown("--all").items()

    broker = tool("ConfigCommand", "--entity-type brokers --entity-name 1 --describe --all")
    assert "num.partitions=1 " in broker


def test_console_producer_and_consumer(tool, cluster, topic):
    cluster.create_topic(topic)
    parsing = "--reader-property parse.key=true --reader-property parse.headers=true --reader-property null.marker=-"
    tool("ConsoleProducer", f"--topic {topic} {parsing}", input="from:web\talice\tsigned in\nfrom:app\tbob\t-\n")
    assert [(record.headers, record.key, record.value) for record in cluster.consume(topic)] == [
        ((("from", b"web"),), b"alice", b"signed in"),
        ((("from", b"app"),), b"bob", None),
    ]

    printing = " ".join(f"--formatter-property print.{part}=true" for part in ["offset", "headers", "key"])
    output = tool("consumer.ConsoleConsumer", f"--topic {topic} --from-beginning --max-messages 2 {printing}")
    assert output == "Offset:0\tfrom:web\talice\tsigned in\nOffset:1\tfrom:app\tbob\tnull\n"


def test_consumer_group_command(tool, cluster, clients, topic):
    def groups(arguments, **options):
        return tool(GROUPS, f"--group {topic} {arguments}", **options)

    def reset(to):
        (row,) = table(groups(f"--reset-offsets --topic {topic} {to} --execute"))
        assert cluster.committed(topic) == {0: int(row["NEW-OFFSET"])}
        return int(row["NEW-OFFSET"])

    start = fill(cluster, topic, 10)
    tool("consumer.ConsoleConsumer", f"--topic {topic} --group {topic} --from-beginning --max-messages 4")
    assert topic in tool(GROUPS, "--list").split()
    (row,) = table(groups("--describe"))
    assert (row["TOPIC"], row["CURRENT-OFFSET"], row["LOG-END-OFFSET"], row["LAG"]) == (topic, "4", "10", "6")

    assert reset("--to-earliest") == 0
    assert reset("--shift-by 2") == 2
    seventh = datetime.fromtimestamp(start / 1000 + 7, UTC).strftime("%Y-%m-%dT%H:%M:%S.000Z")
    assert reset(f"--to-datetime {seventh}") == 7

    member = clients["franz-go"].member(topic, topic, "eager")
    assert eventually("a record", lambda: member.events(Record))[0].offset == 7
    assert re.search(r"range\s+Stable\s+1", groups("--describe --state"))
    (row,) = table(groups("--describe --members"))
    assert (row["CLIENT-ID"], row["HOST"], row["#PARTITIONS"]) == ("kgo", "/127.0.0.1", "1")
    assert "only be reset if the group" in groups(f"--reset-offsets --topic {topic} --to-earliest --execute")
    member.stop().succeed()

    assert "was successful" in groups("--delete")
    assert topic not in tool(GROUPS, "--list").split()


def test_get_offset_shell_and_delete_records_command(tool, cluster, topic, tmp_path):
    def offset(time):
        return tool("GetOffsetShell", f"--topic {topic} --time {time}").strip().removeprefix(f"{topic}:0:")

    start = fill(cluster, topic, 10)
    assert [offset(time) for time in ["earliest", "latest", "max-timestamp", start + 2500]] == ["0", "10", "9", "3"]

    order = tmp_path / "offsets.json"
    order.write_text(json.dumps({"version": 1, "partitions": [{"topic": topic, "partition": 0, "offset": 6}]}))
    assert f"partition: {topic}-0\tlow_watermark: 6" in tool("DeleteRecordsCommand", f"--offset-json-file {order}")
    assert [offset(time) for time in ["earliest", start + 2500]] == ["6", "6"]
    assert [record.offset for record in cluster.consume(topic)] == [6, 7, 8, 9]


def test_log_dirs_command(tool, cluster, topic):
    fill(cluster, topic, 10)
    brokers = json.loads(tool("LogDirsCommand", f"--describe --topic-list {topic}").splitlines()[-1])["brokers"]
    sizes = {
        (broker["broker"], replica["partition"]): replica["size"]
        for broker in brokers
        for directory in broker["logDirs"]
        for replica in directory["partitions"]
    }
    logs = cluster.describe(topic)["partitions"][0]["logs"]
    assert len(sizes) == 3 and all(sizes.values())
    assert sizes == {(log["broker"], f"{topic}-0"): log["size_bytes"] for log in logs}


def test_producer_and_consumer_performance(tool, cluster, topic):
    cluster.create_topic(topic, partitions=3)
    produced = tool("ProducerPerformance", f"--topic {topic} --num-records 5000 --record-size 200 --throughput -1")
    assert produced.splitlines()[-1].startswith("5000 records sent")
    assert sum(each["high_watermark"] for each in cluster.describe(topic)["partitions"]) == 5000

    consumed = tool("ConsumerPerformance", f"--topic {topic} --num-records 5000 --timeout 100000")
    header, row = [line.split(", ") for line in consumed.splitlines()]
    assert dict(zip(header, row, strict=True))["data.consumed.in.nMsg"] == "5000"
