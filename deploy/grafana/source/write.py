"""Writes the dashboards and alert rules."""

import json
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from deploy.grafana.source.alerts import alert_rules
from deploy.grafana.source.evals import golden_evals
from deploy.grafana.source.health import collector_health
from deploy.grafana.source.production import action_paths, cost_and_retries, overview
from deploy.grafana.source.signals import signals_and_reviews
from deploy.grafana.source.trace import trace

GRAFANA = Path(__file__).parents[1]


def files() -> dict[Path, str]:
    production = (overview(), signals_and_reviews(), cost_and_retries(), action_paths())
    boards = (*production, golden_evals(), trace(), collector_health())
    documents: dict[Path, object] = {GRAFANA / "dashboards" / f"{board.uid}.json": board for board in boards}
    documents[GRAFANA / "provisioning" / "alerting" / "tracegrade.json"] = alert_rules()
    return {
        path: json.dumps(document, cls=JSONEncoder, indent=1, ensure_ascii=False) + "\n"
        for path, document in documents.items()
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, encoding="utf-8")
