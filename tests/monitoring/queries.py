"""Puts the dashboard's queries, and the metrics of the alert rules, to the Prometheus at the given address.

It prints those that have no data, and fails if there are any.
"""

import json
import re
import sys
from collections.abc import Iterator
from string import Template
from typing import Any
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from shipped import ALERTS, DASHBOARD, PANELS


def ask(address: str, query: str) -> list[dict[str, Any]]:
    """The series that have a number. A quantile of no events has none."""
    url = f"http://{address}/api/v1/query?{urlencode({'query': query})}"
    with build_opener(ProxyHandler({})).open(url, timeout=60) as reply:
        return [series for series in json.load(reply)["data"]["result"] if series["value"][1] != "NaN"]


def check_dashboard(address: str) -> Iterator[str]:
    values = {"__rate_interval": "5m"}
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] != "query":
            continue
        selector, label = variable["query"].removeprefix("label_values(").removesuffix(")").rsplit(", ", 1)
        choices = [series["metric"].get(label) for series in ask(address, Template(selector).substitute(values))]
        if not choices or not choices[0]:
            yield f"the variable {variable['name']} has no values"
            return
        values[variable["name"]] = variable.get("allValue", choices[0])

    for panel in PANELS:
        for target in panel["targets"]:
            query = Template(target["expr"]).substitute(values)
            answer = ask(address, query)
            legend = set(re.findall(r"\{\{(\w+)\}\}", target.get("legendFormat", "")))
            if not answer:
                yield f"the panel {panel['title']!r} has no data for {query}"
            elif not all(legend <= series["metric"].keys() for series in answer):
                yield f"the legend of {panel['title']!r} names a label that {query} lacks"


def check_alerts(address: str) -> Iterator[str]:
    for name, rule in ALERTS.items():
        groupings = " ".join(re.findall(r"\b(?:by|on) \((.*?)\)", rule["expr"]))
        wanted = re.findall(r"\w+", groupings) + re.findall(r"\$labels\.(\w+)", json.dumps(rule["annotations"]))
        labels: set[str] = set()
        for metric in set(re.findall(r"\b(?:skidway_\w+|up\{.*?\})", rule["expr"])):
            answer = ask(address, metric)
            labels.update(label for series in answer for label in series["metric"])
            if not answer:
                yield f"{name} rests on {metric}, which no node exports"
        yield from (f"{name} uses the label {label}, which its metrics lack" for label in set(wanted) - labels)


if __name__ == "__main__":
    sys.exit("\n".join([*check_dashboard(sys.argv[1]), *check_alerts(sys.argv[1])]) or None)
