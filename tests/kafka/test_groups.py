"""Static members, offsets shared with gRPC groups, and what is not offered."""

import re

import pytest

from clients import NAMES, share
from processes import eventually
from records import Record


def test_static_members_restart_without_a_rebalance(clients, cluster, topic):
    cluster.create_topic(topic, partitions=len(clients))
    members = {name: client.member(topic, topic, "eager", instance=name) for name, client in clients.items()}
    eventually("a partition for each client", lambda: share(members.values(), len(clients)))

    for name, client in clients.items():
        held = members[name].assignment()
        others = [member for other, member in members.items() if other != name]
        seen = [member.events() for member in others]
        members[name].process.kill()
        members[name] = client.member(topic, topic, "eager", instance=name)
        assert eventually(f"{name} to return", members[name].assignment) == held
        # An eager rebalance would have taken the others' partitions before it gave this member one.
        assert [member.events() for member in others] == seen, f"the return of {name} disturbed the others"

    for partition in range(len(clients)):
        cluster.produce(topic, [Record(None, b"after the restarts")], "-p", partition)
    eventually("a record at each member", lambda: all(member.events(Record) for member in members.values()))


def test_committed_offsets_are_shared_with_grpc_groups(clients, cluster, topic):
    def write(*values):
        cluster.produce(topic, [Record(None, value) for value in values])

    cluster.create_topic(topic)
    groups = {name: f"{topic}-{name}" for name in clients}
    write(b"0", b"1")
    for group in groups.values():
        assert [record.value for record in cluster.consume(topic, "-g", group)] == [b"0", b"1"]

    write(b"2", b"3")
    members = {name: client.member(topic, groups[name], "eager") for name, client in clients.items()}
    eventually("the records", lambda: all(len(member.events(Record)) >= 2 for member in members.values()))
    for process in [member.stop() for member in members.values()]:
        process.succeed()

    write(b"4")
    for name, group in groups.items():
        assert [record.value for record in members[name].events(Record)] == [b"2", b"3"], name
        assert cluster.committed(group) == {0: 4}, name
        assert [record.value for record in cluster.consume(topic, "-g", group)] == [b"4"], name


def assert_refused(process, explanation):
    """The clients are set to keep trying for longer than this waits, so a timeout cannot pass for a refusal."""
    assert process.wait() != 0
    assert re.search(explanation, b"\n".join(process.errors).decode(), re.IGNORECASE)


@pytest.mark.parametrize("name", NAMES)
def test_a_transactional_producer_is_refused(clients, name):
    # These two show the broker's code without its message.
    explanation = "Cluster ?Authorization ?Failed" if name in ("kafka-python", "franz-go") else "not offer transactions"
    assert_refused(clients[name].transactional_producer("payments"), explanation)


@pytest.mark.parametrize("name", ["java", "confluent-kafka"])
def test_the_newer_group_protocol_is_refused(clients, cluster, topic, name):
    cluster.create_topic(topic)
    member = clients[name].member(topic, topic, "broker")
    assert_refused(member.process, "does not support the new CONSUMER group protocol|API version not supported")
