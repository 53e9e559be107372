"""Checks psycopg, asyncpg, SQLAlchemy and pandas against a server with the harness's runs. It takes its SQL URL."""

import asyncio
import math
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import asyncpg
import pandas
import psycopg
import sqlalchemy
from psycopg import errors

URL = sys.argv[1]

VALUES = [
    *[True, False, 0, -32768, 70000, -(2**63), 2**64 - 1, 0.1, -1e300, 5e-324, math.inf],
    *["", "é'; DROP TABLE spans; -- $1 \\", b"\x00\xff", date(1999, 12, 31), time(1, 2, 3, 400)],
    *[datetime(1, 1, 1), datetime(1969, 12, 31, 23, 59, 59, 999999), datetime(2026, 1, 2, 3, 4, 5, 6, UTC)],
    *[timedelta(0), timedelta(days=400, microseconds=1), timedelta(seconds=-1.5)],
    *[Decimal("-12345.6789"), Decimal("0.00001"), Decimal("1E-9"), Decimal("1E+3"), Decimal(0)],
    *[
        [1, None, 3],
        [0.5],
        [True],
        [Decimal("1.25"), Decimal(10)],
        [date(2026, 1, 2)],
        [datetime(2026, 1, 2, tzinfo=UTC)],
    ],
]
TEXTS = ["a b", "", "NULL", None, '"{,}\\']
RESULTS = {
    "18446744073709551615::bigint unsigned": 2**64 - 1,
    "4294967295::int unsigned": 2**32 - 1,
    "16777217::float": 16777217,
    "1.5::real": 1.5,
    "NULL": None,
    "timestamp '2026-01-02' - timestamp '2026-01-03 01:00:00'": timedelta(hours=-25),
    "timestamptz '2026-01-02 03:00:00.123456789+02'": datetime(2026, 1, 2, 1, 0, 0, 123456, UTC),
    "interval '1 day' - interval '1 second'": timedelta(seconds=86399),
    "[[1], [2, 3]]": [[1], [2, 3]],
    "array_remove([1], 1)": [],
    "named_struct('a', 1)": {"a": 1},
    "'a' || chr(0) || 'b'": "a\ufffdb",
}


def expect(actual, expected, about):
    assert actual == expected, f"{about}: {actual!r} is not {expected!r}"


def fails(kind, connection, statement, parameters=None):
    try:
        connection.execute(statement, parameters)
    except kind as error:
        return error
    raise AssertionError(f"{statement} did not fail")


def values_keep_their_meaning(connection):
    for binary, mark in [(False, "%t"), (True, "%b"), (False, "%b")]:
        row = connection.execute("SELECT " + ", ".join([mark] * len(VALUES)), VALUES, binary=binary).fetchone()
        expect(list(row), VALUES, mark)
        expect(connection.execute(f"SELECT {mark}::text[]", [TEXTS], binary=binary).fetchone(), (TEXTS,), mark)
        columns = ", ".join(f"{expression} AS c{index}" for index, expression in enumerate(RESULTS))
        expect(connection.execute(f"SELECT {columns}", binary=binary).fetchone(), tuple(RESULTS.values()), binary)
        assert math.isnan(connection.execute(f"SELECT {mark}", [math.nan], binary=binary).fetchone()[0])
        labels = connection.execute("SELECT labels FROM sessions ORDER BY started_at", binary=binary).fetchone()[0]
        expect(labels["commit"], "aaa", "labels")


def parameters_work_wherever_a_value_does(connection):
    cases = [
        ("SELECT count(*) FROM sessions WHERE labels[%s] = %s", ["commit", "bbb"], 2),
        ("SELECT count(*) FROM sessions WHERE labels['commit'] = ANY(%s)", [["aaa", "zzz"]], 1),
        ("SELECT count(*) FROM sessions WHERE started_at > %s", ["2026-01-01T12:00:00Z"], 2),
        ("SELECT count(*) FROM sessions WHERE started_at > %s", [datetime(2026, 1, 1, 12, tzinfo=UTC)], 2),
        ("SELECT count(*) FROM sessions WHERE name = %s", ["x' OR 'a' = 'a"], 0),
        ("SELECT count(*) FROM sessions WHERE name = %s", [None], 0),
        ("SELECT count(*) FROM frames WHERE duration_ns > %s", ["9000000"], 6),
        ("SELECT count(*) FROM frames WHERE frame = ANY(%s)", [[1, 7]], 3),
        ("SELECT count(*) FROM (SELECT * FROM frames LIMIT %s OFFSET %s)", [4, "3"], 3),
        ("SELECT (SELECT max(frame) + %s FROM frames)", [1], 2),
        ("SELECT percentile_cont(frame, %s) FROM frames", [1.0], 1),
        ("SELECT date_trunc(%s, min(started_at)) FROM sessions", ["year"], datetime(2026, 1, 1, tzinfo=UTC)),
        ("SELECT now() > %s", [datetime(2026, 1, 1, tzinfo=UTC)], True),
        ("SELECT upper(substr(%s, %s))", ["ba", 2], "A"),
        ("SELECT %s::date", ["2020-01-02T00:00:00.000+01:00"], date(2020, 1, 2)),
        ("SELECT %s::timestamp", ["2020-01-02 00:00:00+01"], datetime(2020, 1, 2)),
        ("SELECT 1 UNION ALL SELECT %s ORDER BY 1", [0.5], 0.5),
    ]
    for statement, parameters, value in cases:
        expect(connection.execute(statement, parameters).fetchone(), (value,), statement)


def the_time_now_has_a_zone(connection):
    assert abs(connection.execute("SELECT now()").fetchone()[0] - datetime.now(UTC)) < timedelta(minutes=5)


def statements_are_prepared_and_pipelined(connection):
    connection.prepared_max = 2
    for number in range(8):
        row = connection.execute(f"SELECT %s + {number // 2}", [number], prepare=True).fetchone()
        expect(row, (number + number // 2,), "prepared")
    connection.rollback()
    with connection.pipeline():
        cursors = [connection.execute("SELECT %s", [number]) for number in range(3)]
    expect([cursor.fetchone()[0] for cursor in cursors], [0, 1, 2], "pipeline")
    with connection.transaction():
        rows = connection.cursor().stream("SELECT value, [value, 1] FROM generate_series(1, 100000)")
        expect(sum(number + items[0] for number, items in rows), 100_000 * 100_001, "stream")


def errors_have_their_state_and_position(connection):
    error = fails(errors.UndefinedColumn, connection, "-- é\nSELECT %s, nmae FROM spans", [1])
    expect(error.diag.statement_position, "17", "position")
    fails(errors.DivisionByZero, connection, "SELECT 1 / (%s - value) FROM generate_series(1, 300000)", [300_000])
    fails(errors.NumericValueOutOfRange, connection, "SELECT %s + 1", [2**63 - 1])
    fails(errors.InvalidTextRepresentation, connection, "SELECT * FROM frames WHERE frame = %s", ["one"])
    fails(errors.InvalidTextRepresentation, connection, "SELECT %s", [Decimal("1E-50")])
    fails(errors.ProgramLimitExceeded, connection, "SELECT %(a)s || %(a)s", {"a": "x" * 600_000})
    fails(errors.FeatureNotSupported, connection, "SELECT '{a,b}'::text[]")
    fails(errors.FeatureNotSupported, connection, r"SELECT '\x00ff'::bytea")
    for text in ["1 02:03:04", "5"]:
        fails(errors.InvalidTextRepresentation, connection, "SELECT %s::interval", [text])
    # A parameter of open type must not have numbers compared as text.
    fails(
        errors.DatatypeMismatch, connection, "SELECT max(CASE WHEN frame > 0 THEN frame ELSE %s END) FROM frames", ["0"]
    )
    fails(errors.IndeterminateDatatype, connection, "SELECT 1 FROM frames WHERE frame > ALL(%s)", ["{9,10}"])
    fails(errors.UndefinedParameter, connection, "SELECT $1")
    expect(connection.execute("SELECT 1").fetchone(), (1,), "after errors")


def pandas_reads_a_frame():
    engine = sqlalchemy.create_engine(URL.replace("postgresql:", "postgresql+psycopg:"), pool_pre_ping=True)
    statement = """SELECT s.labels['commit'] AS commit, min(started_at) AS started_at, sum(total_ns) AS total_ns
                   FROM span_stats t JOIN sessions s ON s.id = session_id WHERE t.name = {} GROUP BY 1 ORDER BY 1"""
    for query, parameters in [
        (statement.format("%(name)s"), {"name": "draw"}),
        (sqlalchemy.text(statement.format(":name")), {"name": "draw"}),
    ]:
        frame = pandas.read_sql(query, engine, params=parameters)
        expect(frame[["commit", "total_ns"]].values.tolist(), [["aaa", 2_000_000], ["bbb", 10_000_000]], "pandas")
        expect(frame.started_at[0], pandas.Timestamp("2026-01-01T10:00:07.25Z"), "pandas")
        expect(str(frame.total_ns.dtype), "int64", "pandas")
    assert "spans" in sqlalchemy.inspect(engine).get_table_names()


async def a_pool_of_asyncpg_is_reused():
    async with asyncpg.create_pool(URL, min_size=1, max_size=1) as pool:
        for _ in range(2):
            expect(await pool.fetchval("SELECT count(*) FROM frames WHERE frame = $1", 1), 3, "asyncpg")


with psycopg.connect(URL) as connection:
    values_keep_their_meaning(connection)
    parameters_work_wherever_a_value_does(connection)
    the_time_now_has_a_zone(connection)
    statements_are_prepared_and_pipelined(connection)
    errors_have_their_state_and_position(connection)
pandas_reads_a_frame()
asyncio.run(a_pool_of_asyncpg_is_reused())
