"""Calls about the cluster, its topics and their settings."""

TOPIC, BROKER = 2, 4
SET, DELETE, APPEND, SUBTRACT = range(4)
ANY = 1
TIMEOUT = {"timeout_ms": 60_000}


def discover(broker):
    broker.ask("at version 3", "ApiVersions", 3, client_software_name="script", client_software_version="1")
    broker.ask("from the future", "ApiVersions", 3, claimed_version=99, client_software_name="script")
    broker.ask("of the brokers", "DescribeCluster", 0)
    broker.ask("on a listener without logins", "SaslHandshake", 1, mechanism="PLAIN")
    broker.ask("without a handshake", "SaslAuthenticate", 2, auth_bytes=b"")
    anything = {"resource_type_filter": ANY, "pattern_type_filter": ANY, "operation": ANY, "permission_type": ANY}
    broker.ask("without an authorizer", "DescribeAcls", 2, **anything)
    broker.ask("of no topic", "Metadata", 12, topics=[])
    broker.ask("of a missing topic", "Metadata", 12, topics=[{"name": "missing"}], allow_auto_topic_creation=True)
    broker.ask("of an illegal name", "Metadata", 4, topics=[{"name": "no spaces"}], allow_auto_topic_creation=True)


def new_topic(name, partitions=1, replicas=1, settings=None, **fields):
    configs = [{"name": setting, "value": value} for setting, value in (settings or {}).items()]
    return {"name": name, "num_partitions": partitions, "replication_factor": replicas, "configs": configs} | fields


def await_partitions(broker, name, topic, count):
    def visible(response):
        return len(response.topics[0].partitions) == count

    broker.ask(name, "Metadata", 12, until=visible, topics=[{"name": topic}])


def create(broker):
    def create_topics(name, *topics, version=4, **fields):
        broker.ask(name, "CreateTopics", version, topics=topics, **fields, **TIMEOUT)

    create_topics(
        "that are valid",
        new_topic("orders", 2, settings={"retention.ms": "86400000"}),
        new_topic("defaults", -1, -1),
        new_topic("small", settings={"max.message.bytes": "1000"}),
        new_topic("compacted", settings={"cleanup.policy": "compact"}),
        new_topic("stamped", settings={"message.timestamp.type": "LogAppendTime"}),
    )
    create_topics("with its settings", new_topic("last", settings={"retention.bytes": "1073741824"}), version=7)
    await_partitions(broker, "of a new topic", "last", 1)
    create_topics(
        "that are invalid",
        new_topic("orders"),
        new_topic("no spaces"),
        new_topic("no-partitions", 0),
        new_topic("too-wide", 1, 2),
        new_topic("unknown-setting", settings={"retention.mss": "1"}),
        new_topic("bad-value", settings={"retention.ms": "soon"}),
        new_topic("null-value", settings={"retention.ms": None}),
        new_topic("unknown-broker", -1, -1, assignments=[{"partition_index": 0, "broker_ids": [9]}]),
    )
    create_topics("named twice", new_topic("twice"), new_topic("twice"))
    create_topics("as a trial", new_topic("trial"), new_topic("orders"), validate_only=True)
    create_topics("by assignment", new_topic("placed", -1, -1, assignments=[{"partition_index": 0, "broker_ids": [1]}]))
    broker.ask("after a trial", "Metadata", 9, topics=[{"name": "trial"}, {"name": "orders"}])
    broker.ask("at version 0", "Metadata", 0, topics=[{"name": "orders"}])

    counts = {"defaults": 3, "orders": 1, "small": 1, "missing": 2}
    topics = [{"name": name, "count": count, "assignments": None} for name, count in counts.items()]
    broker.ask("to more, fewer and as many", "CreatePartitions", 3, topics=topics, **TIMEOUT)
    await_partitions(broker, "of a grown topic", "defaults", 3)
    broker.ask("of one topic", "DescribeLogDirs", 4, topics=[{"topic": "missing", "partitions": [0]}])
    broker.ask("with none going on", "ListPartitionReassignments", 0, topics=None, **TIMEOUT)


def configure(broker):
    def describe(name, topic, keys, kind=TOPIC, **fields):
        resource = {"resource_type": kind, "resource_name": topic, "configuration_keys": keys}
        broker.ask(name, "DescribeConfigs", 4, resources=[resource], **fields)

    def alter(name, topic, *changes, **fields):
        configs = [{"config_operation": how, "name": setting, "value": value} for how, setting, value in changes]
        resource = {"resource_type": TOPIC, "resource_name": topic, "configs": configs}
        broker.ask(name, "IncrementalAlterConfigs", 1, resources=[resource], **fields)

    def shows(value):
        return lambda response: any(config.value == value for config in response.results[0].configs)

    describe("of a topic", "orders", ["retention.ms", "cleanup.policy", "no.such.setting"])
    describe("with synonyms", "orders", ["retention.bytes"], include_synonyms=True)
    describe("of a missing topic", "missing", None)
    describe("of a broker", "1", ["num.partitions"], kind=BROKER)
    alter("of a missing topic", "missing", (SET, "retention.ms", "1000"))
    alter("with an unknown setting", "last", (SET, "retention.mss", "1000"))
    alter("with a bad value", "last", (SET, "cleanup.policy", "shred"))
    alter("naming a setting twice", "last", (SET, "retention.ms", "1000"), (SET, "retention.ms", "2000"))
    alter("appending to a number", "last", (APPEND, "retention.ms", "1"))
    alter("to compress on the broker", "last", (SET, "compression.type", "gzip"), validate_only=True)
    alter("of the index", "last", (SET, "segment.index.bytes", "1048576"))
    alter("as a trial", "last", (SET, "retention.ms", "1000"), validate_only=True)
    changes = [(APPEND, "cleanup.policy", "compact"), (DELETE, "retention.bytes", None), (SET, "segment.ms", "60000")]
    alter("in three ways", "last", *changes)
    keys = ["cleanup.policy", "retention.bytes", "retention.ms", "segment.index.bytes", "segment.ms"]
    describe("after changes", "last", keys, until=shows("60000"))
    alter("subtracting", "last", (SUBTRACT, "cleanup.policy", "delete"))
    describe("after subtracting", "last", ["cleanup.policy"], until=shows("compact"))

    configs = [{"name": "retention.ms", "value": "5000"}]
    resources = [{"resource_type": TOPIC, "resource_name": name, "configs": configs} for name in ["last", "missing"]]
    broker.ask("of a topic and a missing one", "AlterConfigs", 2, resources=resources)
    describe("after replacing all", "last", ["cleanup.policy", "retention.ms"], until=shows("5000"))


def delete(broker):
    broker.ask(
        "of one that exists and one that does not", "DeleteTopics", 5, topic_names=["last", "missing"], **TIMEOUT
    )
    await_partitions(broker, "of a deleted topic", "last", 0)
