"""Expands variables and macros as Grafana and its ClickHouse plugin do: the first in the browser, the rest in Go."""

import re


def _sqlstring(value):
    return "'" + value.replace("'", "''").replace('"', '\\"') + "'"


def _arguments(text, start):
    """The arguments of the macro whose parenthesis opens at `start`, and where it ends."""
    depth, arguments, begun = 0, [], start + 1
    for at in range(start, len(text)):
        depth += {"(": 1, ")": -1}.get(text[at], 0)
        if depth == 0 or (depth == 1 and text[at] == ","):
            arguments.append(text[begun:at].strip())
            begun = at + 1
        if depth == 0:
            return arguments, begun
    raise AssertionError(f"unclosed macro in {text}")


def in_browser(sql, variables):
    """A variable that is not given is All."""
    while (at := sql.rfind("$__conditionalAll(")) >= 0:
        (condition, variable), end = _arguments(sql, at + len("$__conditionalAll"))
        sql = sql[:at] + (condition if variables.get(variable.lstrip("$")) else "1=1") + sql[end:]

    def pasted(match):
        value = variables[match[1]]
        return _sqlstring(value) if isinstance(value, str) else ",".join(map(_sqlstring, value))

    return re.sub(r"\$\{(\w+):sqlstring\}", pasted, sql)


def in_backend(sql, start, end, interval):
    macros = {
        r"\$__timeFilter\((\w+)\)": rf"\1 >= toDateTime({start}) AND \1 <= toDateTime({end})",
        r"\$__timeInterval\((\w+)\)": rf"toStartOfInterval(toDateTime(\1), INTERVAL {interval} second)",
        r"\$__fromTime\b": f"toDateTime({start})",
        r"\$__toTime\b": f"toDateTime({end})",
        r"\$__interval_s\b": str(interval),
    }
    for macro, expansion in macros.items():
        sql = re.sub(macro, expansion, sql)
    assert "$" not in sql, f"a macro or variable that this test does not know, or that is not allowed here: {sql}"
    return sql


def queries_in(item, variables, time_range):
    """Every query in a dashboard or an alert rule, as the driver gets it."""
    if isinstance(item, dict) and "rawSql" in item:
        yield in_backend(in_browser(item["rawSql"], variables), *time_range)
    elif isinstance(item, dict | list):
        for each in item.values() if isinstance(item, dict) else item:
            yield from queries_in(each, variables, time_range)
