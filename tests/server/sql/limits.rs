//! No statement takes the server's stack, memory or time.

use std::io::Write;
use std::net::TcpStream;

use serde_json::json;

use super::{ENDLESS, ask};
use crate::harness::{Database, Server, wait_for};

fn nested(before: &str, middle: &str, after: &str, times: usize) -> String {
    format!("{}{middle}{}", before.repeat(times), after.repeat(times))
}

/// Each of 40 queries is made of the one before.
fn doubling(first: &str, next: &str, last: &str) -> String {
    let step = |n: usize| format!(", t{n} AS ({})", next.replace("PREVIOUS", &format!("t{}", n - 1)));
    format!("WITH t0 AS ({first}){} {last}", (1..=40).map(step).collect::<String>())
}

#[test]
fn a_very_long_or_deeply_nested_statement_is_refused() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    for (statement, mention) in [
        (format!("SELECT '{}'", "x".repeat(2 << 20)), "1048576 bytes"),
        (format!("SELECT {}", nested("", "1", "+1", 400_000)), "50000"),
        (format!("SELECT {}", nested("", "1", "+1", 24_000)), "500 operators"),
        (format!("SELECT {}", nested("", "1", "::int", 24_000)), "500 operators"),
        (format!("SELECT {}", nested("(", "1", ")", 24_000)), "nested too deeply"),
        (format!("SELECT {}", nested("abs(", "1", ")", 16_000)), "nested too deeply"),
        (format!("SELECT {}", nested("NOT ", "true", "", 48_000)), "found NOT"),
        (format!("SELECT {}", nested("[", "1", "]", 24_000)), "nested too deeply"),
        (format!("SELECT {}", nested("CASE WHEN true THEN ", "1", " END", 9_000)), "line 1, column"),
        (format!("SELECT NULL::{}", nested("", "int", "[]", 24_000)), "nested too deeply"),
        (format!("SELECT NULL::{}", nested("ARRAY<", "int", "> ", 16_000)), "nested too deeply"),
        (format!("SELECT arrow_cast(NULL, '{}')", nested("List(", "Int8", ")", 100_000)), "arrow_cast"),
        (format!("SELECT labels{} FROM sessions", "['a']".repeat(16_000)), "nested too deeply"),
        (nested("SELECT * FROM (", "SELECT 1", ")", 9_000), "nested too deeply"),
        (format!("SELECT 1 FROM {}", nested("(", "spans", ")", 24_000)), "nested too deeply"),
        (nested("EXPLAIN ", "SELECT 1", "", 48_000), "nested too deeply"),
        (format!("SELECT {}", nested("position(", "1 1", ")", 40)), "nested too deeply"),
        (format!("SELECT {}", nested("(SELECT ", "1", ")", 40)), "levels of subqueries"),
        (nested("", "SELECT 1 FROM spans MATCH_RECOGNIZE(PATTERN ", "(", 40_000), "nested too deeply"),
        (nested("", "SELECT 1", " UNION ALL SELECT 1", 12_000), "400 SELECTs"),
        (nested("", "SELECT 1 FROM spans", ", spans", 24_000), "400 SELECTs"),
        (nested("", "SELECT 1", ", 1", 24_000), "1664 columns"),
        (format!("SELECT 1 FROM spans GROUP BY CUBE ({})", nested("", "name", ", name", 40)), "CUBE"),
        (doubling("SELECT 1", "SELECT * FROM PREVIOUS a, PREVIOUS b", "SELECT * FROM t40"), "400 SELECTs"),
        (format!("SELECT {} FROM spans", nested("coalesce(", "depth", ", line)", 40)), "100000 terms"),
        (
            doubling(
                "SELECT depth AS a FROM spans",
                "SELECT a + a AS a FROM PREVIOUS",
                "SELECT 1 FROM t40 WHERE a = 1",
            ),
            "100000 terms",
        ),
    ] {
        println!("{}", &statement[..60]);
        ask(&server, "", &statement).expect_problem(400, "invalid_request", mention);
    }
}

#[test]
fn what_tools_generate_lies_within_the_limits() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    server.record(json!({}), json!({"spans": [{"name": "n7", "start_ns": 7, "duration_ns": 1}]}));
    let list = |count: usize, item: &str, separator: &str| {
        (0..count).map(|number| item.replace('#', &number.to_string())).collect::<Vec<_>>().join(separator)
    };
    for statement in [
        format!("SELECT count(*) FROM spans WHERE name IN ({})", list(5_000, "'n#'", ", ")),
        format!("SELECT count(*) FROM spans WHERE {}", list(300, "name LIKE 'n#'", " OR ")),
        format!("SELECT count(*) FROM ({})", list(50, "SELECT 1 FROM spans WHERE start_ns = #", " UNION ALL ")),
        nested("SELECT * FROM (", "SELECT count(*) FROM spans", ")", 45),
        format!("SELECT {} FROM spans", nested("(", "duration_ns", " * 1)", 90)),
    ] {
        assert_eq!(server.sql(&statement), json!([[1]]), "{}", &statement[..60]);
    }
}

#[test]
fn a_statement_that_outgrows_memory_spills_or_names_the_limit() {
    let database = Database::sqlite();
    let server = Server::start(&database, &["--query-memory", "24MiB"]);
    let numbers = "(SELECT value * 7919 % 2000003 AS n FROM range(2000003))";
    assert_eq!(server.sql(&format!("SELECT count(*) FROM (SELECT DISTINCT n FROM {numbers})")), json!([[2_000_003]]));
    let ranks = format!("SELECT n, row_number() OVER (ORDER BY n) AS rank FROM {numbers}");
    assert_eq!(server.sql(&format!("SELECT count(*) FROM ({ranks}) WHERE rank = n + 1")), json!([[2_000_003]]));

    for statement in [
        "SELECT array_length(array_agg(value)) FROM range(100000000)",
        "SELECT max(value * 1.0 / n) FROM (SELECT value, count(*) OVER () AS n FROM range(100000000))",
        "SELECT max(s) FROM (SELECT string_agg('number ' || value, ',') AS s FROM range(100000)), range(100000)",
        "SELECT (SELECT array_agg(value) FROM range(100000)), value FROM range(100000)",
        "SELECT repeat('x', 1000000000000)",
        "SELECT rpad('x', 2000000000 - value) FROM range(10)",
        "SELECT range(1000000000000)",
        "SELECT array_repeat(1, 1000000000000)",
        "SELECT replace(repeat('x', 100000), 'x', repeat('y', 100000))",
        "SELECT regexp_replace(repeat('x', 100000), '', repeat('y', 100000), 'g')",
        "WITH RECURSIVE t (s) AS (SELECT 'x' UNION ALL SELECT s || s || s || s FROM t) SELECT count(s) FROM t",
        &doubling(
            "SELECT 'x' || value AS s FROM range(9)",
            "SELECT concat(s, s) AS s FROM PREVIOUS",
            "SELECT * FROM t40",
        ),
    ] {
        ask(&server, "", statement).expect_problem(413, "limit_exceeded", "--query-memory");
    }
    // Each row has a copy of the constant.
    let wide = "SELECT max(length(s)) FROM (SELECT repeat('x', 1000000) || value AS s FROM range(300))";
    assert_eq!(server.sql(wide), json!([[1_000_003]]));
}

#[test]
fn statements_that_do_not_fit_together_take_turns() {
    let database = Database::sqlite();
    let server = Server::start(&database, &["--query-memory", "48MiB"]);
    let median = "SELECT median(value) FROM range(1000001)";
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| assert_eq!(server.sql(median)[0][0].as_f64(), Some(500_000.0)));
        }
    });
}

#[test]
fn a_statement_stops_at_the_timeout() {
    let database = Database::sqlite();
    let server = Server::start(&database, &["--query-timeout", "3s", "--max-scans", "1"]);
    let recursive = "WITH RECURSIVE t (n) AS (SELECT 1 UNION ALL SELECT n FROM t) SELECT count(*) FROM t";
    // Each needs the slot of the one before. The joins work long between one batch of their input and the next.
    for statement in [
        ENDLESS,
        recursive,
        "SELECT max(a.value + b.value) FROM range(1000000) a, range(1000000) b",
        "SELECT count(*) FROM range(200000) a JOIN range(200000) b ON a.value > b.value + 200000",
        "SELECT count(*) FROM range(200000) a JOIN range(200000) b ON a.value / 200000 = b.value / 200000 AND a.value + b.value < 0",
        ENDLESS,
    ] {
        ask(&server, "", statement).expect_problem(504, "timeout", "--query-timeout");
    }
    // A client that reads nothing does not keep its slot either.
    let _unread = server.request("POST", "sql").body("SELECT * FROM range(1000000000000)").send().unwrap();
    wait_for("the slot", || (ask(&server, "", "SELECT 1").status == 200).then_some(()));
}

#[test]
fn a_statement_stops_when_its_client_leaves() {
    let database = Database::sqlite();
    let server = Server::start(&database, &["--query-timeout", "1h", "--max-scans", "1"]);
    // Only the engine's threads have this name.
    let running_threads = || {
        let tasks = std::fs::read_dir(format!("/proc/{}/task", server.pid())).unwrap();
        let states = tasks.filter_map(|task| std::fs::read_to_string(task.ok()?.path().join("stat")).ok());
        states.filter(|state| state.contains("(sql) R")).count()
    };
    for statement in [ENDLESS, "SELECT * FROM range(1000000000000)"] {
        let mut socket = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
        let length = statement.len();
        write!(socket, "POST /api/v1/sql HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n{statement}")
            .unwrap();
        wait_for("the statement to run", || (running_threads() > 0).then_some(()));
        drop(socket);
        assert_eq!(server.sql("SELECT 1"), json!([[1]]));
        wait_for("its threads to rest", || (running_threads() == 0).then_some(()));
    }
}
