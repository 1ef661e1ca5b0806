"""Checks that the monitoring files agree with each other. Its input is the compose configuration, as JSON."""

import itertools
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard

from shipped import ALERTS, DASHBOARD, GRAFANA, PANELS, PROMETHEUS, ROOT, load

AXES = [("x", "w"), ("y", "h")]


def check_alerts() -> Iterator[str]:
    tests = load(ROOT / "tests/monitoring/alerts.yml")["tests"]
    fired = {case["alertname"] for test in tests for case in test.get("alert_rule_test", []) if case["exp_alerts"]}
    silences = [case["expr"] for test in tests for case in test.get("promql_expr_test", []) if not case["exp_samples"]]
    quiet = set(re.findall(r'alertname="(\w+)"', " ".join(silences)))
    runbook = set(re.findall(r"^\| `(Skidway\w+)`", (ROOT / "docs/monitoring.md").read_text(), re.MULTILINE))
    for what, names in [("a test that fires it", fired), ("a near miss", quiet), ("a row in the runbook", runbook)]:
        yield from (f"{name} lacks {what}" for name in ALERTS.keys() - names)
        yield from (f"{name} is no alert, but has {what}" for name in names - ALERTS.keys())
    for name, rule in ALERTS.items():
        if not (rule["annotations"].keys() >= {"summary", "description"} and "severity" in rule["labels"]):
            yield f"{name} needs a summary, a description and a severity"


def lost(written: Any, read: Any, path: str) -> Iterator[str]:
    """The parts of `written` that are not in `read`."""
    if isinstance(written, dict) and isinstance(read, dict):
        for key, value in written.items():
            yield from lost(value, read.get(key), f"{path}.{key}")
    elif isinstance(written, list) and isinstance(read, list) and len(written) == len(read):
        for index, pair in enumerate(zip(written, read, strict=True)):
            yield from lost(*pair, f"{path}[{index}]")
    elif written != read:
        yield path


def check_dashboard() -> Iterator[str]:
    # Grafana's own models drop any field that its schema does not have.
    register_default_plugins()
    understood = json.loads(JSONEncoder().encode(Dashboard.from_json(DASHBOARD)))
    yield from (f"Grafana does not know {path}" for path in lost(DASHBOARD, understood, "dashboard"))

    for first, second in itertools.combinations(DASHBOARD["panels"], 2):
        a, b = first["gridPos"], second["gridPos"]
        overlap = all(a[at] < b[at] + b[size] and b[at] < a[at] + a[size] for at, size in AXES)
        if overlap or first["id"] == second["id"]:
            yield f"the panels {first['title']!r} and {second['title']!r} share a place or an id"
    for panel in PANELS:
        if not panel["targets"] or panel["datasource"]["uid"] != "${datasource}":
            yield f"the panel {panel['title']!r} needs a query, on the chosen data source"


def check_compose(services: dict[str, Any]) -> Iterator[str]:
    configuration = load(PROMETHEUS / "prometheus.yml")
    targets = configuration["scrape_configs"][0]["static_configs"][0]["targets"]
    nodes = [f"{name}:7402" for name, it in services.items() if "SKIDWAY_NODE_ID" in it.get("environment", {})]
    if sorted(targets) != sorted(nodes):
        yield f"Prometheus scrapes {targets}, and the nodes are {nodes}"
    for name, service in services.items():
        if any(port["host_ip"] != "127.0.0.1" for port in service.get("ports", [])):
            yield f"{name} publishes a port to other machines"
        sources = [Path(volume["source"]) for volume in service["volumes"] if volume["type"] == "bind"]
        yield from (f"{name} mounts {source}, which is missing" for source in sources if not source.exists())

    source = load(GRAFANA / "datasource.yml")["datasources"][0]
    if urlparse(source["url"]).netloc != f"prometheus:{services['prometheus']['ports'][0]['target']}":
        yield f"{source['url']} is not the service prometheus"
    if source["jsonData"]["timeInterval"] != configuration["global"]["scrape_interval"]:
        yield "the data source has another interval than Prometheus"
    home = Path(services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    mounted = {Path(volume["target"]): Path(volume["source"]) for volume in services["grafana"]["volumes"]}
    provided = Path(load(GRAFANA / "provider.yml")["providers"][0]["options"]["path"])
    if home.parent != provided or home not in mounted or not mounted[home].samefile(GRAFANA / "dashboard.json"):
        yield "Grafana does not look for the dashboard where it is mounted"


if __name__ == "__main__":
    faults = [*check_alerts(), *check_dashboard(), *check_compose(json.load(sys.stdin)["services"])]
    sys.exit("\n".join(faults) or None)
