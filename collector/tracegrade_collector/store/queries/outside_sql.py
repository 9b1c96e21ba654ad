"""Runs SQL from outside: one read, over our own database.

The embedded engine has no users, and its read-only mode still reads and writes files. So the engine first prints the
query in its canonical form, without comments or odd quoting; that text is checked, and only that text is run. Names
are checked on its tokens, wherever they stand, because the engine's printed tree leaves some expressions out.
"""

import re
from collections.abc import Mapping
from functools import cached_property

from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.store.engine.connection import Engine
from tracegrade_collector.store.engine.database import SQL_STRING, SQL_TOKEN, literal
from tracegrade_collector.store.schema.tables import ACCESS_TABLES
from tracegrade_scorers.config.collector import Limits

_PARAMETER = re.compile(rf"{SQL_STRING}|`(?:[^`\\]|\\.)*`|\{{(\w+):([^{{}}]+)\}}", re.DOTALL)
_FORMATS = re.compile(
    r"(?i)Native|Null|Values|Vertical|Markdown|XML|Parquet|Arrow(Stream)?|TSKV|NDJSON"
    r"|(JSON|CSV|TSV|TabSeparated|RowBinary|Pretty)\w*"
)
_READS = ("SelectWithUnionQuery", "SelectIntersectExceptQuery", "DescribeQuery", "ExistsTableQuery")
_CLAUSES = {"SETTINGS", "OUTFILE", "APPLY"}  # each can carry a path or a function that the checks below would miss
_TABLE_FUNCTIONS = {"numbers", "generate_series", "generateseries", "values"}
_ALSO_SCALAR = {"format", "fuzzquery"}
# Functions that reach files, the network, other databases or the server's own state.
_REACHING = re.compile(
    r"(?i)file|filesystem.*|catboost.*|dict.*|joinget.*|hascolumnintable|addressto.*|demangle|ai[a-z_].*|llm.*|eval"
    r"|get(macro|client.*|server.*|.*setting.*|osk.*)|showcertificate|generateserialid|zookeeper.*|region.*"
    r"|lemmatize|synonyms|naivebayes.*|modelevaluate|logtrace|.*embed.*|assigncentroid|python.*"
)
_OURS = "WHERE database = currentDatabase()"
_SYSTEM_TABLES = {
    "one": "SELECT 0 AS dummy",
    "databases": "SELECT currentDatabase() AS name, 'Atomic' AS engine",
    "tables": f"SELECT database, name, name AS table, engine, total_rows, total_bytes FROM system.tables {_OURS}",
    "columns": f"SELECT * FROM system.columns {_OURS}",
    "parts": f"SELECT * EXCEPT path FROM system.parts {_OURS}",
    "functions": "SELECT * FROM system.functions WHERE origin = 'System'",
    "settings": "SELECT name, default AS value, toUInt8(0) AS readonly FROM system.settings",
}


class RefusedQuery(TracegradeError):
    pass


class OutsideSql:
    def __init__(self, engine: Engine, limits: Limits) -> None:
        self._engine = engine
        self._settings = {
            "max_execution_time": limits.query_seconds,
            "max_result_rows": limits.query_rows,
            "max_result_bytes": limits.query_bytes // 4,
            "max_memory_usage": limits.query_bytes,
            "output_format_json_quote_64bit_integers": 0,
            "readonly": 1,  # last, as nothing can be set after it
        }

    def run(self, sql: str, default_format: str, parameters: Mapping[str, str]) -> tuple[bytes, str]:
        """The output and its format. Raises RefusedQuery, or StoreError with the engine's message."""
        sql = self._canonical(sql)
        if (bound := _PARAMETER.sub(lambda match: _bound(match, parameters), sql)) != sql:
            sql = self._canonical(bound)
        named = re.fullmatch(r"(?s)(.*) FORMAT `?(\w+)`?", sql)
        sql, fmt = named.groups() if named else (sql, default_format)
        if not _FORMATS.fullmatch(fmt):
            raise RefusedQuery(f"the format {fmt} is not allowed")
        sql = self._as_select(sql)
        if not re.match(r"\(*(SELECT|WITH|DESCRIBE|EXISTS) ", sql):
            raise RefusedQuery("only SELECT, DESCRIBE, EXISTS, SHOW TABLES and SHOW DATABASES are allowed")
        confined = self._confine_names(sql)
        self._check_tree(sql)
        return self._engine.execute(f"{confined} FORMAT {fmt}", self._settings), fmt

    def _canonical(self, sql: str) -> str:
        """Fails on more than one statement."""
        printed = self._engine.execute(f"SELECT formatQuerySingleLine({literal(sql)}) FORMAT RawBLOB")
        try:
            return printed.decode()
        except UnicodeDecodeError:
            raise RefusedQuery("the query has a name or a string that is not UTF-8") from None

    def _as_select(self, sql: str) -> str:
        if sql == "SHOW DATABASES":
            return "SELECT name FROM system.databases"
        if match := re.fullmatch(
            rf"SHOW TABLES(?: FROM `?{self._engine.name}`?)?( (?:NOT )?I?LIKE {SQL_STRING})?", sql
        ):
            return f"SELECT name FROM system.tables WHERE {'name' + match[1] if match[1] else 1} ORDER BY name"
        return sql

    def _confine_names(self, sql: str) -> str:
        """Refuse what reaches outside, and narrow the system tables that clients need to our database."""
        tokens = list(SQL_TOKEN.finditer(sql))
        words = [token.group().strip("`") for token in tokens] + ["", ""]
        others = set(self._engine.column("SHOW DATABASES")) - {self._engine.name}
        others |= {"system", "information_schema", "INFORMATION_SCHEMA"}
        pieces, done = [], 0
        for index, token in enumerate(tokens):
            word, following = words[index], words[index + 1]
            if token.group().startswith("'"):
                continue
            if token.group() in _CLAUSES or token.group() in ("{", '"', ";"):
                raise RefusedQuery(f"{'INTO OUTFILE' if word == 'OUTFILE' else word} is not allowed")
            if private := next((name for name in ACCESS_TABLES if name in word), None):
                raise RefusedQuery(f"the table {private} cannot be read with SQL")
            if word.lower() in self._reaching or (following == "(" and word.lower() in self._table_functions):
                raise RefusedQuery(f"the function {word} is not allowed")
            if following == "." and word == "system" and words[index + 2] in _SYSTEM_TABLES:
                pieces += [sql[done : token.start()], f"({_SYSTEM_TABLES[words[index + 2]]})"]
                done = tokens[index + 2].end()
            elif (following == "." and (word in others or "\\" in word)) or (
                "." in word and word.partition(".")[0] in others
            ):
                raise RefusedQuery(f"only the database {self._engine.name} can be read")
        return "".join([*pieces, sql[done:]])

    def _check_tree(self, sql: str) -> None:
        tree = self._engine.execute(f"EXPLAIN AST {sql} FORMAT TSVRaw", self._settings).decode(errors="replace")
        nodes = [[*line.split(), "", ""] for line in tree.split("\n")]
        if nodes[0][0] not in _READS or any(node[0] == "InsertQuery" for node in nodes):
            raise RefusedQuery("only a read is allowed")
        tables = re.compile(rf"({self._engine.name}\.)?\w+|system\.({'|'.join(_SYSTEM_TABLES)})")
        for (parent, *_), (kind, name, *_) in zip(nodes, nodes[1:], strict=False):  # noqa: RUF007
            if kind == "TableIdentifier" and not tables.fullmatch(name):
                raise RefusedQuery(f"only tables of the database {self._engine.name} can be read")
            if kind == "Function" and parent == "TableExpression" and name.lower() not in _TABLE_FUNCTIONS:
                raise RefusedQuery(f"the table function {name} is not allowed")

    @cached_property
    def _reaching(self) -> set[str]:
        rows = self._engine.rows("SELECT lower(name), alias_to, origin != 'System' FROM system.functions")
        return {name for name, to, custom in rows if custom or _REACHING.fullmatch(name) or _REACHING.fullmatch(to)}

    @cached_property
    def _table_functions(self) -> set[str]:
        names = set(self._engine.column("SELECT lower(name) FROM system.table_functions"))
        return names - _TABLE_FUNCTIONS - _ALSO_SCALAR


def _bound(match: re.Match[str], parameters: Mapping[str, str]) -> str:
    """A `{name:Type}` as a constant. Its value comes escaped as in TabSeparated."""
    name, kind = match.groups()
    if name is None:
        return match.group()
    if name not in parameters or kind.strip() == "Identifier":
        raise RefusedQuery(f"the parameter {name} needs a value, and cannot be an Identifier")
    value = parameters[name]
    if value == "\\N":
        return f"CAST(NULL AS {kind})"
    if not kind.strip().startswith(("Array", "Map", "Tuple")):
        value = re.sub(r"(?s)\\(.)", lambda escape: {"n": "\n", "t": "\t", "r": "\r"}.get(escape[1], escape[1]), value)
    return f"CAST({literal(value)} AS {kind})"
