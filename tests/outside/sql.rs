//! SQL gives what DuckDB gives for the same statement over the downloads.

use serde_json::{Value, json};

use crate::exports::{download, duckdb};
use crate::harness::tracy::build;
use crate::harness::{Server, on_both_databases};

const TABLES: [&str; 9] =
    ["spans", "messages", "counters", "samples", "intervals", "allocations", "dispatches", "flows", "steps"];

const QUESTIONS: [&str; 6] = [
    "SELECT session_id, name, count(*), sum(self_ns), median(duration_ns) FROM spans GROUP BY 1, 2 ORDER BY 1, 2",
    "SELECT name, duration_ns, track FROM spans ORDER BY duration_ns DESC, start_ns, name LIMIT 10",
    "SELECT track, max(gap) FROM (SELECT track, start_ns - lag(start_ns) OVER (PARTITION BY session_id, track ORDER BY start_ns)
     AS gap FROM spans WHERE depth = 0) AS gaps GROUP BY 1 ORDER BY 1",
    "SELECT s.name, count(*) FROM spans s JOIN messages m ON m.session_id = s.session_id AND m.track = s.track
     AND m.time_ns BETWEEN s.start_ns AND s.start_ns + s.duration_ns GROUP BY 1 ORDER BY 1",
    "SELECT metric, name, sum(value) FROM samples GROUP BY ROLLUP (metric, name) ORDER BY 1, 2, 3",
    "SELECT kind, name, count(duration_ns), min(start_ns) FROM intervals WHERE start_ns > 0 GROUP BY 1, 2 ORDER BY 1, 2",
];

#[test]
fn duckdb_finds_the_same_rows_and_answers_in_the_downloads() {
    let flood = build("0.15.0", "flood", &[]);
    on_both_databases(|database| {
        let server = Server::start(database, &[]);
        let folder = database.folder.path();
        let fixtures = [
            "tracy-file/features.tracy",
            "rocprof/4100_results.json",
            "pycrunch-trace/short.pycrunch-trace",
            "pprof/go-cpu.pb.gz",
            "strace/threads.strace",
        ];
        let mut sessions = fixtures.map(|fixture| server.upload_fixture(fixture)).to_vec();
        sessions.push(server.capture(&flood, &["150000", "2"]));

        let mut views = String::new();
        let mut differences = Vec::new();
        for table in TABLES {
            std::fs::create_dir(folder.join(table)).unwrap();
            for session in &sessions {
                let file = folder.join(table).join(session.trim_start_matches("sessions/"));
                download(&server, session, &format!("format=parquet&table={table}"), &file);
            }
            let added = if table == "spans" { " EXCLUDE (parent, frame)" } else { "" };
            let answer = server.send("POST", "sql?format=parquet", format!("SELECT *{added} FROM {table}"));
            std::fs::write(folder.join(format!("{table}.parquet")), answer.body).unwrap();
            views += &format!(
                "CREATE OR REPLACE VIEW {table} AS SELECT filename[-36:] AS session_id, * FROM read_parquet('{table}/*');"
            );
            let [ours, theirs] = [format!("FROM '{table}.parquet'"), format!("FROM {table}")];
            let either = format!("({ours} EXCEPT ALL {theirs}) UNION ALL ({theirs} EXCEPT ALL {ours})");
            differences.push(format!("SELECT '{table}', count(*), (SELECT count(*) > 0 {ours}) FROM ({either})"));
        }
        let ask = |statements: &[&str]| {
            let first = format!("{views} {}", statements[0]);
            duckdb(folder, &[&[&*first], &statements[1..]].concat())
        };
        let differences: Vec<_> = differences.iter().map(String::as_str).collect();
        assert_eq!(ask(&differences), json!(TABLES.map(|table| json!([[table, 0, true]]))));
        for (question, theirs) in QUESTIONS.into_iter().zip(ask(&QUESTIONS).as_array().unwrap()) {
            assert_ne!(*theirs, Value::Array(Vec::new()), "{question}");
            assert_eq!(server.sql(question), *theirs, "{question}");
        }
    });
}
