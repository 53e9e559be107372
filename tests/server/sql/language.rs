//! What statements mean, which are refused, and how mistakes are reported.

use serde_json::json;

use super::ask;
use crate::harness::{Database, Reply, Server};

fn with_spans(test: impl FnOnce(&Server, &Database)) {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let spans = json!([
        {"name": "outer", "start_ns": 0, "duration_ns": 4_000_000_000i64, "attributes": {"fd": 3, "path": "a\"b"}},
        {"name": "inner", "start_ns": 1, "duration_ns": 2},
        {"name": "hang", "start_ns": 5_000_000_000i64, "open": true},
    ]);
    server.record(json!({"name": "run", "labels": {"branch": "main", "commit": "c1"}}), json!({"spans": spans}));
    test(&server, &database);
}

#[test]
fn nothing_but_a_query_runs() {
    with_spans(|server, database| {
        let file = database.folder.path().join("data.csv");
        std::fs::write(&file, "secret\n1\n").unwrap();
        let written = database.folder.path().join("written.csv");
        let [file, written] = [&file, &written].map(|path| path.to_str().unwrap());
        for statement in [
            "CREATE TABLE t (a INT)",
            "CREATE VIEW v AS SELECT 1",
            &format!("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{file}'"),
            &format!("COPY (SELECT 1) TO '{written}'"),
            &format!("EXPLAIN ANALYZE COPY (SELECT 1) TO '{written}'"),
            "DROP TABLE spans",
            "DELETE FROM spans",
            "INSERT INTO spans (name) VALUES ('a')",
            "UPDATE spans SET name = 'a'",
            "SELECT * INTO t FROM spans",
            "EXPLAIN ANALYZE SELECT * INTO t FROM spans",
            "SET datafusion.execution.batch_size = 1",
            "RESET datafusion.execution.batch_size",
            "PREPARE p AS SELECT 1",
            "BEGIN",
        ] {
            ask(server, "", statement).expect_problem(400, "invalid_request", "only queries");
        }
        for (statement, mention) in [
            (&*format!("SELECT * FROM '{file}'"), "there is no table"),
            (&format!("SELECT * FROM '{}/healthz.csv'", server.url), "there is no table"),
            (&format!("SELECT * FROM read_csv('{file}')"), "read_csv"),
            ("WITH gone AS (DELETE FROM spans RETURNING *) SELECT * FROM gone", "not implemented"),
            ("SELECT 1; DROP TABLE spans", "one at a time"),
            (" -- nothing", "empty"),
        ] {
            ask(server, "", statement).expect_problem(400, "invalid_request", mention);
        }
        assert!(!std::fs::exists(written).unwrap());
        assert_eq!(server.sql("SELECT count(*) FROM spans"), json!([[3]]));
    });
}

#[test]
fn a_mistake_is_given_with_its_position_and_the_nearest_name() {
    with_spans(|server, _| {
        for (statement, mention) in [
            (
                "SELECT name,\n  durtion_ns FROM spans",
                "line 2, column 3: there is no column durtion_ns; the nearest is duration_ns",
            ),
            (
                "SELECT 1 FROM spans WHERE \"Name\" = 'a'",
                "line 1, column 27: there is no column \"Name\"; the nearest is name",
            ),
            (
                "SELECT s.lables FROM sessions s",
                "line 1, column 8: there is no column s.lables; the nearest is s.labels",
            ),
            ("SELECT name FROM spans ORDER BY self", "column 33: there is no column self"),
            ("SELECT name FROM spans GROUP BY nme", "column 33: there is no column nme; the nearest is name"),
            ("SELECT 1 FROM span", "column 15: there is no table \"span\"; choose from: allocations,"),
            ("SELECT atribute(attributes, 'a') FROM spans", "attribute"),
            ("SELECT id FROM spans JOIN sessions s ON s.id = session_id", "column 8: several tables have a column id"),
            ("SELECT 1 FROM spans WHERE (1", "line 1, column 29: expected ), found EOF"),
            ("SELECT 'é', 'a", "line 1, column 13: Unterminated string"),
            ("SELECT 1 / (depth - depth) FROM spans", "Divide by zero"),
            ("SELECT name::int FROM spans", "Cannot cast"),
        ] {
            ask(server, "", statement).expect_problem(400, "invalid_request", mention);
        }
    });
}

#[test]
fn a_statement_is_read_as_people_send_and_save_it() {
    with_spans(|server, _| {
        let statement = "-- a+b=c&d%20\r\nselect COUNT(*) As n From SPANS;\r\n";
        let wide: Vec<u8> = format!("\u{feff}{statement}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let as_form = server.request("POST", "sql").header("content-type", "application/x-www-form-urlencoded");
        for request in [
            as_form.body(statement),
            server.request("POST", "sql").body(format!("\u{feff}{statement}")),
            server.request("POST", "sql").body(wide),
            server.request("GET", "sql").query(&[("query", statement)]),
        ] {
            assert_eq!(
                Reply::from(request).expect(200),
                json!({"columns": [{"name": "n", "type": "Int64"}], "items": [{"n": 3}]})
            );
        }
        server.send("POST", "sql", b"SELECT '\xe9'".to_vec()).expect_problem(400, "invalid_request", "UTF-8");
        ask(server, "", "SELECT 1 -- all\rWHERE false").expect_problem(400, "invalid_request", "carriage return");
        server.fetch("sql").expect_problem(400, "invalid_request", "query");
    });
}

#[test]
fn a_bare_name_in_a_join_with_sessions_is_the_events() {
    with_spans(|server, _| {
        let from = "FROM spans JOIN sessions s ON s.id = session_id";
        let by_commit = format!(
            "SELECT s.labels['commit'], name, count(*), approx_percentile_cont(duration_ns, 0.99) {from}
             WHERE s.labels['branch'] = 'main' GROUP BY 1, 2 ORDER BY name"
        );
        assert_eq!(
            server.sql(&by_commit),
            json!([["c1", "hang", 1, null], ["c1", "inner", 1, 2.0], ["c1", "outer", 1, 4e9]])
        );
        assert_eq!(
            server.sql(&format!("SELECT s.name, name {from} ORDER BY duration_ns LIMIT 1")),
            json!([["run", "inner"]])
        );
        let aliased =
            format!("SELECT name, sum(duration_ns) AS duration_ns {from} GROUP BY name ORDER BY duration_ns LIMIT 1");
        assert_eq!(server.sql(&aliased), json!([["inner", 2]]));
        // What standard SQL gives a meaning keeps it.
        assert_eq!(
            server.sql(&format!("SELECT s.name, start_ns {from} ORDER BY name, start_ns LIMIT 1")),
            json!([["run", 0]])
        );
        assert_eq!(server.sql(&format!("SELECT (SELECT max(name) FROM sessions) {from} LIMIT 1")), json!([["run"]]));
        assert_eq!(server.sql("SELECT name FROM spans JOIN sessions USING (name)"), json!([]));
    });
}

#[test]
fn attributes_are_read_by_key_and_unknown_values_sort_last() {
    with_spans(|server, _| {
        let statement = "SELECT name, attribute(attributes, 'fd')::int + 1, attribute(attributes, 'path') FROM spans";
        let expected = json!([["outer", 4, "a\"b"], ["inner", null, null], ["hang", null, null]]);
        assert_eq!(server.sql(&format!("{statement} ORDER BY duration_ns DESC")), expected);
    });
}

#[test]
fn an_integer_that_would_wrap_around_is_an_error() {
    with_spans(|server, _| {
        let large = "(VALUES (9223372036854775807), (1), (-5)) AS t(x)";
        for statement in [
            "SELECT duration_ns * duration_ns FROM spans",
            "SELECT name FROM spans WHERE -9223372036854775807 - duration_ns < 0",
            &format!("SELECT sum(x) FROM {large} WHERE x > 0"),
            &format!("SELECT sum(DISTINCT x) FROM {large} GROUP BY x > 0"),
            &format!("SELECT sum(x) OVER (ORDER BY x DESC) FROM {large}"),
        ] {
            ask(server, "", statement).expect_problem(400, "invalid_request", "verflow");
        }
        assert_eq!(server.sql(&format!("SELECT sum(x) FROM {large}")), json!([[i64::MAX - 4]]));
        assert_eq!(server.sql("SELECT max(duration_ns::double * duration_ns) FROM spans"), json!([[1.6e19]]));
    });
}

#[test]
fn an_approximate_percentile_is_within_a_hundredth_of_the_exact_one() {
    with_spans(|server, _| {
        // Most values lie close together, and one in 151 is far larger, as with durations.
        let value = "(80 + value % 23) * CASE WHEN value % 151 = 0 THEN value + 1 ELSE 1 END * (value % 3 - 0.75)";
        let numbers = format!("(SELECT value % 3 AS part, {value} AS x FROM range(60000))");
        for (approximate, exact) in [
            ("approx_percentile_cont(x, 0.99)", "percentile_cont(x, 0.99)"),
            (
                "approx_percentile_cont(x, 0.999) FILTER (WHERE x < 1e6)",
                "percentile_cont(x, 0.999) FILTER (WHERE x < 1e6)",
            ),
            ("approx_percentile_cont(0.01) WITHIN GROUP (ORDER BY x DESC)", "percentile_cont(x, 0.99)"),
            ("approx_percentile_cont(x, 0)", "min(x)"),
            ("approx_median(x)", "median(x)"),
        ] {
            for groups in ["", "GROUP BY part"] {
                let ratios = format!("SELECT {approximate} / {exact} AS ratio FROM {numbers} {groups}");
                assert_eq!(
                    server.sql(&format!("SELECT bool_and(abs(ratio - 1) < 0.01) FROM ({ratios})")),
                    json!([[true]]),
                    "{ratios}"
                );
            }
        }
        let running = "SELECT approx_median(duration_ns) OVER (ORDER BY start_ns) FROM spans ORDER BY start_ns";
        assert_eq!(server.sql(running), json!([[4e9], [2_000_000_001.0], [2_000_000_001.0]]));
        ask(server, "", "SELECT approx_percentile_cont(depth, 99) FROM spans").expect_problem(
            400,
            "invalid_request",
            "from 0 to 1",
        );
    });
}

#[test]
fn ranks_and_grouping_sets_take_integer_arithmetic() {
    with_spans(|server, _| {
        let ranks = "rank() OVER (ORDER BY start_ns) - rank() OVER (ORDER BY start_ns DESC), (row_number() OVER (ORDER BY start_ns) - 1) / 2";
        assert_eq!(server.sql(&format!("SELECT {ranks} FROM spans ORDER BY 1")), json!([[-2, 0], [0, 0], [2, 1]]));
        let rollup = "SELECT depth + 1, grouping(depth + 1), sum(depth) FROM spans WHERE NOT open GROUP BY ROLLUP (depth + 1) ORDER BY 1";
        assert_eq!(server.sql(rollup), json!([[1, 0, 0], [2, 0, 1], [null, 1, 1]]));
    });
}

#[test]
fn floats_and_times_are_as_exact_as_in_postgres() {
    with_spans(|server, _| {
        let statement = "SELECT 123456789::float, extract(epoch FROM timestamptz '2026-01-01 00:00:07.25+00'), right(now()::text, 1)";
        assert_eq!(server.sql(statement), json!([[123456789.0, 1767225607.25, "Z"]]));
    });
}

#[test]
fn what_the_engine_would_get_wrong_is_refused() {
    with_spans(|server, _| {
        for (statement, mention) in [
            ("SELECT name FROM spans FULL JOIN sessions USING (name)", "needs ON"),
            ("SELECT 1 FROM frames, (spans NATURAL RIGHT JOIN sessions)", "needs ON"),
            ("SELECT depth FROM spans EXCEPT ALL SELECT 0 UNION SELECT 1", "EXCEPT ALL"),
            ("SELECT count(*) FROM spans TABLESAMPLE BERNOULLI (1)", "TABLESAMPLE"),
            ("SELECT max(CASE WHEN open THEN '0' ELSE duration_ns END) FROM spans", "both numbers and text"),
            ("SELECT depth FROM spans UNION ALL SELECT '10' ORDER BY 1", "both numbers and text"),
            ("SELECT array_agg(name) OVER () FROM spans", "over a window"),
            ("SELECT 2 ^ 3", "power"),
            ("SELECT '{a,b}'::text[]", "ARRAY"),
        ] {
            ask(server, "", statement).expect_problem(400, "invalid_request", mention);
        }
    });
}

#[test]
fn a_recursive_query_reads_a_table_again_at_each_step() {
    with_spans(|server, _| {
        let statement = "WITH RECURSIVE t (n, name) AS (SELECT 0, 'start'::text UNION ALL
                         SELECT n + 1, spans.name FROM t JOIN spans ON start_ns = n) SELECT * FROM t ORDER BY n";
        assert_eq!(server.sql(statement), json!([[0, "start"], [1, "outer"], [2, "inner"]]));
    });
}
