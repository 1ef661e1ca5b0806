"""Calls about groups and their offsets."""

import struct

TIMEOUTS = {"session_timeout_ms": 300_000, "rebalance_timeout_ms": 300_000}
REBALANCE_IN_PROGRESS = 27


def string(text):
    return struct.pack(">h", len(text)) + text


# Version 0 of the consumers' own protocol: a subscription to `orders`, and an assignment of one of its partitions.
SUBSCRIPTION = struct.pack(">hi", 0, 1) + string(b"orders") + struct.pack(">i", -1)
ASSIGNMENTS = [struct.pack(">hi", 0, 1) + string(b"orders") + struct.pack(">iii", 1, index, -1) for index in (0, 1)]


def store(broker, name, group, topic="orders", member=None, version=8, **fields):
    partition = {"partition_index": 0, "committed_offset": 3, "committed_metadata": ""} | fields
    topics = [{"name": topic, "partitions": [partition]}]
    broker.ask(name, "OffsetCommit", version, group_id=group, topics=topics, **(member or {}))


def forget(broker, name, group):
    topics = [{"name": topic, "partitions": [{"partition_index": 0}]} for topic in ["orders", "missing"]]
    broker.ask(name, "OffsetDelete", 0, group_id=group, topics=topics)


def commit(broker):
    def load(name, group, topics, version=7):
        broker.ask(name, "OffsetFetch", version, group_id=group, topics=topics)

    broker.ask("of a group", "FindCoordinator", 3, key="solo")
    broker.ask("of two groups", "FindCoordinator", 4, coordinator_keys=["solo", "team"])
    broker.ask("of an unknown kind", "FindCoordinator", 3, key="solo", key_type=9)
    store(broker, "without members", "solo", committed_metadata="note", committed_leader_epoch=0)
    store(broker, "at version 2, past the end", "solo", version=2, partition_index=1, committed_offset=1000)
    store(broker, "to a missing topic", "solo", "missing")
    store(broker, "to a missing partition", "solo", partition_index=9)
    store(broker, "with too long a note", "solo", committed_metadata="x" * 5000)
    store(broker, "by a stranger", "solo", member={"member_id": "stranger", "generation_id_or_member_epoch": 1})
    store(broker, "in a missing group", "missing", member={"member_id": "stranger", "generation_id_or_member_epoch": 1})
    load("of everything", "solo", None)
    asked = [{"name": name, "partition_indexes": [0]} for name in ["orders", "small", "missing"]]
    load("of some partitions", "solo", asked)
    load("at version 1", "solo", asked, version=1)
    load("of a missing group", "missing", asked[:1])
    forget(broker, "of one partition", "solo")
    forget(broker, "of a missing group", "missing")
    load("after one is deleted", "solo", None)


def joining(group, member_id="", protocol="range", **fields):
    protocols = [{"name": protocol, "metadata": SUBSCRIPTION}]
    defaults = {"group_id": group, "member_id": member_id, "protocol_type": "consumer", "protocols": protocols}
    return defaults | TIMEOUTS | fields


def assign(*member_ids):
    return [{"member_id": each, "assignment": data} for each, data in zip(member_ids, ASSIGNMENTS, strict=False)]


def rebalance(broker):
    def heartbeat(name, member_id, generation, group="team", **options):
        broker.ask(name, "Heartbeat", 4, group_id=group, member_id=member_id, generation_id=generation, **options)

    def syncing(member_id, generation, **fields):
        protocol = {"protocol_type": "consumer", "protocol_name": "range"}
        return {"group_id": "team", "member_id": member_id, "generation_id": generation} | protocol | fields

    def commit_as(name, member_id, generation):
        store(broker, name, "team", member={"member_id": member_id, "generation_id_or_member_epoch": generation})

    def describe(name):
        broker.ask(name, "DescribeGroups", 5, groups=["team"])

    broker.ask("without a group", "JoinGroup", 7, **joining(""))
    broker.ask("with too short a session", "JoinGroup", 7, **joining("team", session_timeout_ms=1))
    broker.ask("with an invented id", "JoinGroup", 7, **joining("team", "invented"))
    first = broker.ask("without an id", "JoinGroup", 7, **joining("team")).member_id
    one = broker.ask("alone", "JoinGroup", 7, **joining("team", first)).generation_id
    describe("before the assignment")
    commit_as("before the assignment", first, one)
    broker.ask("in another generation", "SyncGroup", 5, **syncing(first, one + 1))
    broker.ask("with another protocol", "SyncGroup", 5, **syncing(first, one, protocol_name="other"))
    broker.ask("alone", "SyncGroup", 5, **syncing(first, one, assignments=assign(first)))
    heartbeat("of a member", first, one)
    heartbeat("in another generation", first, one + 1)
    heartbeat("of a stranger", "stranger", one)
    heartbeat("in a missing group", first, one, "missing")
    commit_as("by a member", first, one)
    commit_as("in another generation", first, one + 1)
    commit_as("from outside a live group", "", -1)
    broker.ask("with another assignor", "JoinGroup", 3, **joining("team", protocol="other"))
    broker.ask("with another kind of protocol", "JoinGroup", 3, **joining("team", protocol_type="connect"))

    second_joins = broker.begin("second, at version 2", "JoinGroup", 2, **joining("team"))
    heartbeat("in a rebalance", first, one, until=lambda response: response.error_code == REBALANCE_IN_PROGRESS)
    commit_as("in a rebalance", first, one)
    two = broker.ask("again, as the leader", "JoinGroup", 7, **joining("team", first)).generation_id
    second = second_joins().member_id
    second_syncs = broker.begin("as a follower", "SyncGroup", 1, **syncing(second, two))
    broker.ask("as the leader", "SyncGroup", 5, **syncing(first, two, assignments=assign(first, second)))
    second_syncs()
    describe("when stable")
    broker.ask("of all", "ListGroups", 4)
    broker.ask("that are stable", "ListGroups", 4, states_filter=["Stable"])
    forget(broker, "of a topic in use", "team")
    broker.ask("with members", "DeleteGroups", 2, groups_names=["team"])

    broker.ask("at version 1", "LeaveGroup", 1, group_id="team", member_id=second)
    members = [{"member_id": each} for each in (first, "stranger")]
    broker.ask("of a member and a stranger", "LeaveGroup", 4, group_id="team", members=members)
    broker.ask("of a missing group", "LeaveGroup", 4, group_id="missing", members=members[:1])
    describe("when empty")


def replace_static_member(broker):
    static = {"group_id": "static", "group_instance_id": "host-1"}
    old = broker.ask("as a static member", "JoinGroup", 5, **joining("static", group_instance_id="host-1"))
    as_old = static | {"member_id": old.member_id, "generation_id": old.generation_id}
    broker.ask("as a static member", "SyncGroup", 3, **as_old, assignments=assign(old.member_id))
    new = broker.ask("as its successor", "JoinGroup", 5, **joining("static", group_instance_id="host-1"))
    broker.ask("as its successor", "SyncGroup", 3, **as_old | {"member_id": new.member_id})
    broker.ask("of a replaced member", "Heartbeat", 3, **as_old)
    broker.ask("as the next successor, at version 9", "JoinGroup", 9, **joining("static", group_instance_id="host-1"))
    broker.ask("by instance", "LeaveGroup", 3, group_id="static", members=[{"group_instance_id": "host-1"}])


def delete(broker):
    broker.ask("that are empty or missing", "DeleteGroups", 2, groups_names=["team", "missing"])
    broker.ask("that are deleted or have only offsets", "DescribeGroups", 5, groups=["team", "solo"])
    broker.ask("of a deleted group", "OffsetFetch", 7, group_id="team", topics=None)
    store(broker, "of a negative offset", "solo", committed_offset=-5)
