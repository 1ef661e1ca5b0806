"""Plays one script of calls to Apache Kafka and to Skidway. The answers may differ only as differences.toml says."""

import re
import time
import tomllib
from pathlib import Path
from typing import NamedTuple

import pytest

import script
from apache_kafka import ApacheKafka
from cluster import Cluster
from processes import Processes
from wire import Transcript

ABSENT = "absent"
CONSUMER_GROUP_HEARTBEAT = 68


class Difference(NamedTuple):
    call: str
    field: str
    kafka: str
    skidway: str

    def matches(self, listed):
        return all(re.fullmatch(listed[name], value, re.DOTALL) for name, value in self._asdict().items())


@pytest.fixture(scope="module")
def transcripts(skidway, built, tmp_path_factory):
    with Processes() as processes:
        kafka = ApacheKafka(built, tmp_path_factory.mktemp("kafka"), processes)
        with Cluster(skidway, tmp_path_factory.mktemp("skidway"), brokers=1) as cluster:
            transcripts = Transcript(kafka.address), Transcript(cluster.kafka_brokers)
            now = int(time.time() * 1000)
            script.play(transcripts[1], now)
        kafka.await_ready()
        script.play(transcripts[0], now)
    return transcripts


@pytest.fixture(scope="module")
def differences(transcripts):
    kafka, skidway = (transcript.answers for transcript in transcripts)
    found = [
        Difference(call, field, kafka[call].get(field, ABSENT), skidway[call].get(field, ABSENT))
        for call in kafka
        for field in kafka[call] | skidway[call]
    ]
    return [difference for difference in found if difference.kafka != difference.skidway]


@pytest.fixture(scope="module")
def listed():
    entries = tomllib.loads((Path(__file__).parent / "differences.toml").read_text())["difference"]
    assert all(entry["reason"] for entry in entries)
    return entries


def test_the_script_calls_every_api_that_skidway_offers(transcripts):
    _, skidway = transcripts
    offered = {int(key) for field, key in skidway.answers["ApiVersions at version 3"].items() if field.endswith("key")}
    # That one is offered only to be refused, which test_groups.py tries with real clients.
    assert skidway.api_keys == offered - {CONSUMER_GROUP_HEARTBEAT}


def test_every_difference_is_listed(differences, listed):
    unlisted = [each for each in differences if not any(each.matches(entry) for entry in listed)]
    for each in unlisted:
        print(f"{each.call}: {each.field} is {each.kafka!r} in Kafka and {each.skidway!r} in Skidway")
    assert len(unlisted) == 0


def test_every_listed_difference_occurs(differences, listed):
    assert [entry for entry in listed if not any(each.matches(entry) for each in differences)] == []
