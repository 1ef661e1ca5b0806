"""The dashboard and the alert rules, as deploy/monitoring has them."""

import json
from pathlib import Path
from typing import Any

import yaml

ROOT = Path(__file__).parents[2]
PROMETHEUS = ROOT / "deploy/monitoring/prometheus"
GRAFANA = ROOT / "deploy/monitoring/grafana"


def load(path: Path) -> Any:
    return yaml.safe_load(path.read_text())


DASHBOARD: dict[str, Any] = json.loads((GRAFANA / "dashboard.json").read_text())
PANELS: list[dict[str, Any]] = [panel for panel in DASHBOARD["panels"] if panel["type"] != "row"]
ALERTS: dict[str, dict[str, Any]] = {
    rule["alert"]: rule for group in load(PROMETHEUS / "alerts.yml")["groups"] for rule in group["rules"]
}
