"""Java and kcat over TLS, logging in with each SASL mechanism and with a client certificate."""

from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from apache_kafka import free_addresses
from clients import Client, Kcat, Program, java
from cluster import run
from processes import PATIENCE_SECONDS, Process, Processes, eventually
from records import Record

PASSWORD = "correct horse, battery=staple"
CERTIFICATE = "certificate"
METHODS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", CERTIFICATE]
NAMES = ["java", "kcat"]

# Each user has one kind of right, on the topics and groups that begin with `app-`.
GRANTS = {"writer": ["write", "--topic=app-*"], "reader": ["read", "--topic=app-*", "--group=app-*"]}

Connect = Callable[..., Client]


class SecuredNode:
    """A cluster of one that has TLS on every listener, and requires logins."""

    def __init__(self, skidway: Path, directory: Path, processes: Processes) -> None:
        self._skidway = skidway
        self.directory = directory
        run([skidway, "certificates", "--dir", directory, "--node", 1, *(f"--user={user}" for user in GRANTS)], "")
        (directory / "password").write_text(PASSWORD)
        brokers, cluster, http, self.kafka_address = free_addresses(4)
        settings = {
            "node.id": 1,
            "data.dir": directory / "data",
            "listen": brokers,
            "cluster.listen": cluster,
            "http.listen": http,
            "kafka.listen": self.kafka_address,
            "tls.certificate.file": directory / "node-1.crt",
            "tls.key.file": directory / "node-1.key",
            "tls.ca.file": directory / "ca.crt",
            "tls.client.certificates": "optional",
            "logins.required": "true",
            "logins.admin.password.file": directory / "password",
            "offsets.topic.num.partitions": 1,
            "broker.session.timeout.ms": "30s",
        }
        profile = {"brokers": brokers, "tls.ca": "ca.crt", "user": "admin", "password.file": "password"}
        for name, entries in {"node": settings, "profile": profile}.items():
            (directory / name).write_text("".join(f"{key} = {value}\n" for key, value in entries.items()))
        processes.start("skidway serve", [skidway, "serve", "--config", directory / "node"])
        self.administer("cluster", "health", "--wait")
        for user, grant in GRANTS.items():
            self.administer("user", "create", user, "--new-password-file", directory / "password")
            self.administer("acl", "grant", user, *grant)
            # Java takes a key and its certificate from one file.
            parts = [(directory / f"user-{user}.{ending}").read_text() for ending in ("key", "crt")]
            (directory / f"user-{user}.pem").write_text("".join(parts))

    def administer(self, *arguments: str | Path) -> None:
        options = ["--profile", self.directory / "profile", "--timeout", f"{PATIENCE_SECONDS}s"]
        run([self._skidway, *options, *arguments], "")


def java_settings(directory: Path, method: str, user: str, password: str) -> dict[str, str | Path]:
    trust: dict[str, str | Path] = {"ssl.truststore.type": "PEM", "ssl.truststore.location": directory / "ca.crt"}
    if method == CERTIFICATE:
        identity = directory / f"user-{user}.pem"
        return trust | {"security.protocol": "SSL", "ssl.keystore.type": "PEM", "ssl.keystore.location": identity}
    module = "plain.PlainLoginModule" if method == "PLAIN" else "scram.ScramLoginModule"
    login = f'org.apache.kafka.common.security.{module} required username="{user}" password="{password}";'
    return trust | {"security.protocol": "SASL_SSL", "sasl.mechanism": method, "sasl.jaas.config": login}


def kcat_settings(directory: Path, method: str, user: str, password: str) -> dict[str, str | Path]:
    trust: dict[str, str | Path] = {"ssl.ca.location": directory / "ca.crt"}
    if method == CERTIFICATE:
        certificate, key = directory / f"user-{user}.crt", directory / f"user-{user}.key"
        return trust | {"security.protocol": "SSL", "ssl.certificate.location": certificate, "ssl.key.location": key}
    login = {"sasl.mechanism": method, "sasl.username": user, "sasl.password": password}
    return trust | {"security.protocol": "SASL_SSL"} | login


@pytest.fixture(scope="module")
def node(skidway: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[SecuredNode]:
    with Processes() as processes:
        yield SecuredNode(skidway, tmp_path_factory.mktemp("secured"), processes)


@pytest.fixture
def connect(node: SecuredNode, built: Path, processes: Processes) -> Connect:
    def client(name: str, method: str, user: str, password: str = PASSWORD) -> Client:
        if name == "java":
            settings = java_settings(node.directory, method, user, password)
            command = [*java(built), *(f"-Dclient.{key}={value}" for key, value in settings.items()), "Client"]
            return Program(name, command, node.kafka_address, processes)
        settings = kcat_settings(node.directory, method, user, password)
        command = ["kcat", *(f"-X{key}={value}" for key, value in settings.items())]
        return Kcat(name, command, node.kafka_address, processes)

    return client


def await_complaint(process: Process, complaint: str) -> None:
    def has_complained() -> bool:
        return any(complaint.encode() in line for line in process.lines + process.errors)

    eventually(f"{process.name} to say {complaint!r}", has_complained)


@pytest.mark.parametrize("method", METHODS)
def test_each_login_produces_and_consumes_in_a_group(node: SecuredNode, connect: Connect, method: str) -> None:
    topic = f"app-{method}"
    node.administer("topic", "create", topic)
    for name in NAMES:
        connect(name, method, "writer").produce(topic, [Record(b"key", name.encode())]).succeed()
    members = [connect(name, method, "reader").member(topic, f"{topic}-{name}", "eager") for name in NAMES]
    reader = connect("kcat", method, "reader")
    assert [record.value.decode() for record in reader.records(reader.reader(topic))] == NAMES
    for member in members:
        eventually("both records", lambda member=member: len(member.events(Record)) >= len(NAMES))
        member.stop().succeed()
        assert [record.value.decode() for record in member.events(Record)] == NAMES


@pytest.mark.parametrize("method", ["PLAIN", "SCRAM-SHA-512"])
def test_a_wrong_password_is_reported(connect: Connect, method: str) -> None:
    for name in NAMES:
        reader = connect(name, method, "reader", "a wrong guess").reader("app-any")
        await_complaint(reader, "the user name or the password is wrong")
        await_complaint(reader, {"java": "SaslAuthenticationException", "kcat": "SASL authentication error"}[name])


def test_a_missing_right_is_reported(node: SecuredNode, connect: Connect) -> None:
    node.administer("topic", "create", "app-guarded")
    complaints = {
        "java": ["TopicAuthorizationException", "GroupAuthorizationException"],
        # librdkafka shows the broker's own words where a reply has room for them.
        "kcat": ["Topic authorization failed", "user reader lacks"],
    }
    for name, (topic_complaint, group_complaint) in complaints.items():
        reader, writer = connect(name, "PLAIN", "reader"), connect(name, "PLAIN", "writer")
        await_complaint(reader.produce("app-guarded", [Record(b"key", b"value")], acks="1"), topic_complaint)
        await_complaint(reader.member("app-guarded", "another", "eager").process, group_complaint)
        writer.produce("app-guarded", [Record(b"key", b"value")]).succeed()
        await_complaint(writer.reader("app-guarded"), topic_complaint)
