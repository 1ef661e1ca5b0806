"""The fixtures: one cluster of three brokers for the whole run, and processes that end with each test."""

import re
from pathlib import Path

import pytest

from clients import all_clients
from cluster import Cluster
from processes import Processes


def pytest_addoption(parser):
    parser.addoption("--skidway", type=Path, required=True, help="the binary under test")
    parser.addoption("--built", type=Path, required=True, help="where tests/kafka.sh has put the jars and programs")


@pytest.fixture(scope="session")
def skidway(pytestconfig):
    return pytestconfig.getoption("skidway")


@pytest.fixture(scope="session")
def built(pytestconfig):
    return pytestconfig.getoption("built")


@pytest.fixture(scope="session")
def shared_cluster(skidway, tmp_path_factory):
    with Cluster(skidway, tmp_path_factory.mktemp("cluster"), brokers=3) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    yield shared_cluster
    shared_cluster.report()


@pytest.fixture
def processes():
    with Processes() as processes:
        yield processes


@pytest.fixture
def clients(built, cluster, processes):
    return all_clients(built, cluster.kafka_brokers, processes)


@pytest.fixture
def topic(request):
    """A name that no other test uses, for a topic or a group."""
    return re.sub(r"\W+|_", "-", request.node.name.removeprefix("test_")).strip("-")
