"""Panels and dashboards over the ClickHouse plugin."""

from collections.abc import Iterable
from typing import Any

from grafana_foundation_sdk.builders import common, dashboard, nodegraph, stat, table, timeseries
from grafana_foundation_sdk.cog.variants import Dataquery
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models import dashboard as model

from deploy.grafana.source.sql import DIMENSIONS

DATASOURCE = {"type": "grafana-clickhouse-datasource", "uid": "tracegrade"}
USD, SHARE, MS, COUNT = "currencyUSD", "percentunit", "ms", "short"
_FORMATS = {"timeseries": 0, "table": 1, "traces": 3}
_SOURCE = model.DataSourceRef(DATASOURCE["type"], DATASOURCE["uid"])
_UNITS = {
    USD: ("Cost", "Spend", "Waste", "Cost per run", "Cost per task"),
    SHARE: (
        *("Share", "Errors", "Failed", "Unpriced", "Waste share", "Accuracy", "Reliability", "Scenario success"),
        *("Failure rate", "Low", "High"),
    ),
    MS: ("Duration",),
    "suffix:×": ("Ratio",),
    "bytes": ("On disk",),
}
_TRACE_LINK = {"title": "Open the trace", "url": "/d/tracegrade-trace?var-trace_id=${__value.raw}&${__url_time_range}"}


class Query(Dataquery):
    """The SDK has no type for this plugin's queries."""

    def __init__(self, sql: str, kind: str, ref_id: str = "A") -> None:
        self._sql, self._kind, self._ref_id = sql, kind, ref_id

    def build(self) -> "Query":
        return self

    def to_json(self) -> dict[str, object]:
        return {
            "refId": self._ref_id,
            "datasource": DATASOURCE,
            "pluginVersion": "4.20.0",
            "editorType": "sql",
            "queryType": self._kind,
            "format": _FORMATS[self._kind],
            "rawSql": self._sql,
        }


def _placed(panel: Any, title: str, about: str, width: int, height: int) -> Any:
    return panel.title(title).description(about).datasource(_SOURCE).span(width).height(height)


def _limit(value: float, floor: bool = False) -> dashboard.ThresholdsConfig:
    below, above = ("red", "green") if floor else ("green", "red")
    steps = [model.Threshold(color=below), model.Threshold(value, above)]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)


def figure(
    title: str, about: str, value: str, source: str, unit: str, limit: float | None = None, width: int = 4
) -> Any:
    panel = _placed(stat.Panel(), title, about, width, 4).unit(unit).no_value("unknown")
    panel.with_target(Query(f'SELECT {value} AS "{title}"\n{source}', "table"))
    panel.graph_mode(kinds.BigValueGraphMode.NONE).reduce_options(common.ReduceDataOptions().calcs(["last"]))
    return panel.color_mode(kinds.BigValueColorMode.NONE) if limit is None else panel.thresholds(_limit(limit))


def chart(
    title: str, about: str, sql: str, unit: str, *, limit: float | None = None, floor: bool = False, bars: bool = False
) -> Any:
    panel = _placed(timeseries.Panel(), title, about, 12, 8).unit(unit).min(0).max_data_points(120)
    panel.with_target(Query(sql, "timeseries"))
    panel.legend(common.VizLegendOptions().show_legend(True).placement(kinds.LegendPlacement.BOTTOM))
    panel.tooltip(common.VizTooltipOptions().mode(kinds.TooltipDisplayMode.MULTI))
    if bars:
        panel.draw_style(kinds.GraphDrawStyle.BARS).fill_opacity(80)
        panel.stacking(common.StackingConfig().mode(kinds.StackingMode.NORMAL))
    if limit is not None:
        panel.thresholds(_limit(limit, floor)).axis_soft_max(limit)
        panel.thresholds_style(common.GraphThresholdsStyleConfig().mode(kinds.GraphTresholdsStyleMode.DASHED))
    return panel


def listing(title: str, about: str, sql: str, width: int = 24, height: int = 9) -> Any:
    """A column's name decides its unit, and one named `trace_id` links to the trace."""
    panel = _placed(table.Panel(), title, about, width, height).no_value("unknown").with_target(Query(sql, "table"))
    for unit, columns in _UNITS.items():
        for column in (column for column in columns if f'AS "{column}"' in sql):
            panel.override_by_name(column, [model.DynamicConfigValue("unit", unit)])
    if "trace_id" in sql.partition("\nFROM")[0]:
        panel.override_by_name("trace_id", [model.DynamicConfigValue("links", [_TRACE_LINK])])
    return panel


def graph(title: str, about: str, nodes: str, edges: str) -> Any:
    targets = [Query(nodes, "table", "nodes"), Query(edges, "table", "edges")]
    return _placed(nodegraph.Panel(), title, about, 24, 16).targets(targets)


def waterfall(title: str, about: str, sql: str) -> Any:
    return _placed(dashboard.Panel().type("traces"), title, about, 24, 16).with_target(Query(sql, "traces"))


def choices(source: str = "runs WHERE $__timeFilter(started_at)", names: Iterable[str] = DIMENSIONS) -> list[Any]:
    """Grafana's `sqlstring` format escapes quotes but not backslashes, so the values bring theirs doubled."""
    return [
        dashboard.QueryVariable(name)
        .label(name.capitalize())
        .datasource(_SOURCE)
        .query(
            {
                "editorType": "sql",
                "rawSql": rf"SELECT DISTINCT replaceAll({name}, '\\', '\\\\') AS value FROM {source} AND {name} != '' "
                "ORDER BY value LIMIT 1000",
            }
        )
        .multi(True)
        .include_all(True)
        .current(model.VariableOption(True, "All", "$__all"))
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        for name in names
    ]


def board(uid: str, title: str, variables: list[Any], panels: list[Any], since: str = "24h") -> model.Dashboard:
    others = dashboard.DashboardLink("Tracegrade").type(model.DashboardLinkType.DASHBOARDS).tags(["tracegrade"])
    built = dashboard.Dashboard(title).uid(f"tracegrade-{uid}").tags(["tracegrade"]).time(f"now-{since}", "now")
    built.tooltip(model.DashboardCursorSync.CROSSHAIR).link(others.keep_time(True).include_vars(True))
    built.variables(variables).refresh("1m")
    for number, panel in enumerate(panels, 1):
        built.with_panel(panel.id(number))
    return built.build()
