"""Gives Spark the tables of Tracedock's SQL, as temporary views over a blob store. docs/spark.md says how to use them.

The views are in the SQL files beside this one. Only the files' schemas are here, because a view that SQL declares over
files hides their `_metadata`, and self time needs the row order from that.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyspark.sql import SparkSession  # type: ignore[import-not-found, unused-ignore]

# Schemas are declared and not inferred, since a block leaves out the columns that it has no values for.
SPAN = (
    "track INT, site INT, start_ns BIGINT, duration_ns BIGINT, depth INT, self_correction_ns BIGINT, open BOOLEAN, "
    "name STRING, attributes STRING, stack ARRAY<INT>, id BIGINT, parent_id BIGINT"
)
INTERVAL = "kind INT, site INT, track INT, start_ns BIGINT, duration_ns BIGINT, attributes STRING"

# `sessions` is written last, so it is listed first: the files of every session in it are then there to be listed.
NAMES = {
    "sessions": "name STRING, labels MAP<STRING, STRING>, format STRING, state STRING, created_at STRING, "
    "started_at STRING, duration_ns BIGINT, project STRING, sent_by STRING, is_settled BOOLEAN, "
    f"open_spans ARRAY<STRUCT<{SPAN}>>, open_intervals ARRAY<STRUCT<{INTERVAL}>>",
    "sites": "site INT, name STRING, function STRING, file STRING, line BIGINT, category STRING, inlined_into INT",
    "tracks": "track INT, name STRING, kind STRING, process STRING, pid BIGINT, tid BIGINT, "
    "nesting_is_inferred BOOLEAN",
    "counters": "counter INT, name STRING, unit STRING",
    "metrics": "metric INT, name STRING, unit STRING, kind STRING",
}
BLOCKS = {
    "spans": SPAN,
    "intervals": INTERVAL,
    "messages": "time_ns BIGINT, track INT, text STRING, level INT, is_output BOOLEAN, attributes STRING, "
    "stack ARRAY<INT>",
    "points": "counter INT, time_ns BIGINT, value DOUBLE, builtin BOOLEAN",
    "samples": "time_ns BIGINT, track INT, stack ARRAY<INT>, metrics ARRAY<INT>, values ARRAY<BIGINT>, labels STRING",
    "flows": "name STRING, from_track INT, from_time_ns BIGINT, from_span_id BIGINT, to_track INT, to_time_ns BIGINT, "
    "to_span_id BIGINT",
    "steps": "index BIGINT, time_ns BIGINT, track INT, site INT, depth INT, variables STRING",
    "dispatches": "site INT, track INT, start_ns BIGINT, duration_ns BIGINT, grid ARRAY<BIGINT>, "
    "workgroup ARRAY<BIGINT>, counters ARRAY<INT>, values ARRAY<DOUBLE>, attributes STRING",
    "allocations": "pool INT, time_ns BIGINT, track INT, address BIGINT, bytes BIGINT, is_free BOOLEAN, "
    "stack ARRAY<INT>",
}

# The right side of each join within the views takes its session from the path, and not from the partition column. A filter
# skips files by either. But for a partition column Spark copies the join's left side into the right to prune it while the
# query runs, which doubles the plan with each join.
PATH_SESSION = "substring_index(substring_index(_metadata.file_path, '=', -1), '/', 1)"

# Names are in KEY.json, and blocks in KEY-SEQ.parquet.
NAME_COLUMNS = [
    "* EXCEPT (session)",
    f"{PATH_SESSION} AS session",
    "CAST(substring_index(_metadata.file_name, '.', 1) AS BIGINT) AS key",
]
BLOCK_COLUMNS = [
    "*",
    f"{PATH_SESSION} AS path_session",
    "CAST(substring_index(_metadata.file_name, '-', 1) AS BIGINT) AS key",
    "CAST(substring_index(substring_index(_metadata.file_name, '-', -1), '.', 1) AS BIGINT) AS seq",
    "_metadata.row_index",
]

SCRIPTS = ["stored.sql", "nesting.sql", "tables.sql"]
VIEW = re.compile(r"CREATE OR REPLACE TEMPORARY VIEW (?P<name>\w+) AS\n(?P<query>.*)", re.DOTALL)


def create_views(spark: SparkSession, root: str, sessions: Collection[str] | None = None) -> None:
    """Creates the views over the files that are now under `root`, such as s3a://BUCKET/PREFIX.

    With `sessions`, every table has only the sessions with those ids.
    """
    for extension, schemas, columns in [("json", NAMES, NAME_COLUMNS), ("parquet", BLOCKS, BLOCK_COLUMNS)]:
        for folder, schema in schemas.items():
            # Spark refuses a path that matches nothing. Every blob store has `owner`, so with that in the pattern a
            # missing folder gives an empty table, and a wrong root is still an error.
            files = spark.read.load(
                f"{root.rstrip('/')}/{{{folder},owner}}",
                format=extension,
                schema=f"{schema}, session STRING",
                pathGlobFilter=f"*.{extension}",
                ignoreInvalidPartitionPaths=True,
                ignoreCorruptFiles=False,
                ignoreMissingFiles=False,
                mode="FAILFAST",
            )
            if sessions is not None:
                files = files.where(files.session.isin(*sessions))
            files.selectExpr(*columns).createOrReplaceTempView(f"bucket_{folder}")
    for script in SCRIPTS:
        statements = Path(__file__).with_name(script).read_text().split(";\n")
        for statement in filter(str.strip, statements):
            # Spark keeps a view that SQL made as text, and would analyse it again wherever it is used.
            if view := VIEW.search(statement):
                spark.sql(view["query"]).createOrReplaceTempView(view["name"])
            else:
                spark.sql(statement)
