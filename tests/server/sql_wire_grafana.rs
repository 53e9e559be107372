//! The statements of Grafana's PostgreSQL data source, and those of the dashboard Commits.

use regex::{Captures, Regex};
use serde_json::{Value, json};

use crate::harness::sql_wire::{SqlServer, record_run, record_runs};
use crate::harness::{Database, on_both_databases, path};

const FROM: &str = "'2026-01-01T00:00:00.123456789Z'";
const TO: &str = "'2026-01-03T00:00:00Z'";
const INT8: u32 = 20;
const TEXT: u32 = 25;
const FLOAT8: u32 = 701;
const TIMESTAMPTZ: u32 = 1184;

/// The query builder's condition that a table's schema is on the search path.
const IS_ON_PATH: &str = r#"quote_ident(table_schema) IN (
    SELECT CASE WHEN trim(s[i]) = '"$user"' THEN user ELSE trim(s[i]) END
    FROM generate_series(
        array_lower(string_to_array(current_setting('search_path'),','),1),
        array_upper(string_to_array(current_setting('search_path'),','),1)
    ) as i, string_to_array(current_setting('search_path'),',') s)"#;

/// Like Grafana, it expands macros within quotes too. Here an interval is a number of seconds.
fn expand_macros(statement: &str) -> String {
    let expand = |call: &Captures| {
        let (column, seconds) = call[2].split_once(", ").unwrap_or((&call[2], ""));
        match &call[1] {
            "time" => format!(r#"{column} AS "time""#),
            "timeEpoch" => format!(r#"extract(epoch from {column}) as "time""#),
            "timeFilter" => format!("{column} BETWEEN {FROM} AND {TO}"),
            "timeFrom" => FROM.to_owned(),
            "timeTo" => TO.to_owned(),
            "timeGroupAlias" => format!(r#"floor(extract(epoch from {column})/{seconds})*{seconds} AS "time""#),
            "unixEpochFilter" => format!("{column} >= 1767225600 AND {column} <= 1767398400"),
            "unixEpochNanoFilter" => format!("{column} >= 1767225600123456789 AND {column} <= 1767398400000000000"),
            "unixEpochGroupAlias" => format!(r#"floor(({column})/{seconds})*{seconds} AS "time""#),
            name => panic!("there is no macro {name}"),
        }
    };
    let statement = statement.replace("$__interval", "300");
    Regex::new(r"\$__(\w+)\(([^)]*)\)").unwrap().replace_all(&statement, expand).into_owned()
}

#[test]
fn the_health_check_and_the_query_builder_get_their_answers() {
    let database = Database::sqlite();
    let server = SqlServer::start(&database, &[]);
    let mut client = server.log_in("");
    // The pings of its two drivers, lib/pq and pgx.
    assert_eq!([client.query(";").tags, client.query("-- ping").tags], ["IZ"; 2]);
    assert_eq!(client.rows("SELECT current_setting('server_version_num')::int/100 as version"), ["1500"]);
    assert!(client.rows("SELECT extversion FROM pg_extension WHERE extname = 'timescaledb'").is_empty());

    let tables = client.rows(&format!(
        r#"SELECT CASE WHEN {IS_ON_PATH} THEN quote_ident(table_name)
                       ELSE quote_ident(table_schema) || '.' || quote_ident(table_name) END AS "table"
           FROM information_schema.tables WHERE quote_ident(table_schema) NOT IN ('information_schema', 'pg_catalog')
           ORDER BY CASE WHEN {IS_ON_PATH} THEN 0 ELSE 1 END, 1"#
    ));
    assert_eq!(tables, client.rows("SELECT relname FROM pg_class ORDER BY 1"));
    for table in ["'sessions'", "'public.sessions'"] {
        let columns = client.rows(&format!(
            r#"SELECT quote_ident(column_name) AS "column", data_type AS "type" FROM information_schema.columns
               WHERE CASE WHEN array_length(parse_ident({table}),1) = 2
                   THEN quote_ident(table_schema) = (parse_ident({table}))[1]
                       AND quote_ident(table_name) = (parse_ident({table}))[2]
                   ELSE quote_ident(table_name) = {table} AND {IS_ON_PATH} END"#
        ));
        assert_eq!(columns[..3], ["id|text", "name|text", "labels|json"]);
        assert!(columns.contains(&"started_at|timestamp with time zone".to_owned()));
    }
}

#[test]
fn every_macro_gives_the_right_time_in_a_type_that_grafana_charts() {
    let database = Database::sqlite();
    let server = SqlServer::start(&database, &[]);
    record_runs(&server.http);
    record_run(&server.http, json!({"started_at": "2026-01-01T00:00:00.1Z"}), "too early", 1);
    let mut client = server.log_in("");
    let runs = "(SELECT started_at, to_unixtime(started_at) AS s, started_at::bigint AS ns FROM sessions)";
    for (time, filter, kind, first) in [
        ("$__time(started_at)", "$__timeFilter(started_at)", TIMESTAMPTZ, "2026-01-01 10:00:07.25+00"),
        (
            "$__timeEpoch(started_at)",
            "started_at > $__timeFrom() AND started_at < $__timeTo()",
            FLOAT8,
            "1767261607.25",
        ),
        ("$__timeGroupAlias(started_at, 300)", "$__timeFilter(started_at)", FLOAT8, "1767261600"),
        ("$__timeGroupAlias(started_at, 0.5)", "$__timeFilter(started_at)", FLOAT8, "1767261607"),
        ("$__timeGroupAlias(started_at, 3.1536e+07)", "$__timeFilter(started_at)", FLOAT8, "1766016000"),
        ("$__unixEpochGroupAlias(s, 5)", "$__unixEpochNanoFilter(ns)", FLOAT8, "1767261605"),
        ("$__time(s)", "$__unixEpochFilter(s)", INT8, "1767225600"),
    ] {
        let reply = client.query(&expand_macros(&format!("SELECT {time} FROM {runs} WHERE {filter} ORDER BY time")));
        assert_eq!(reply.columns, [("time".to_owned(), kind)], "{reply:?}");
        assert_eq!(reply.rows[0], first);
    }
}

/// Runs the queries of the dashboard with this program and all its branches and spans, and gives each panel's rows.
fn panels(server: &SqlServer, program: usize) -> Vec<Vec<String>> {
    let dashboard: Value =
        std::fs::read_to_string(path("deploy/grafana/dashboards/commits.json")).unwrap().parse().unwrap();
    let sources = std::fs::read_to_string(path("deploy/grafana/provisioning/datasources/tracedock.yml")).unwrap();
    let mut client = server.log_in("");
    let mut ask = |part: &Value, statement: &Value, variables: &[(String, String)]| {
        let [uid, kind] = ["uid", "type"].map(|field| part["datasource"][field].as_str().unwrap());
        assert!(sources.contains(&format!("uid: {uid}\n    type: {kind}\n")), "{part}");
        let statement = statement.as_str().unwrap().to_owned();
        let statement = variables.iter().fold(statement, |text, (name, values)| text.replace(name, values));
        let reply = client.query(&expand_macros(&statement));
        assert!(
            reply.tags == "TCZ" && reply.columns.iter().all(|(_, kind)| [TEXT, FLOAT8].contains(kind)),
            "{reply:?}"
        );
        reply.rows
    };
    let mut variables = Vec::new();
    for variable in dashboard["templating"]["list"].as_array().unwrap() {
        let options = ask(variable, &variable["query"], &variables);
        let chosen =
            if variable["multi"] == true { options } else { vec![options.get(program).cloned().unwrap_or_default()] };
        // This is Grafana's format `sqlstring`.
        let quoted = chosen.iter().map(|value| format!("'{}'", value.replace('\'', "''").replace('"', "\\\"")));
        variables
            .push((format!("${{{}:sqlstring}}", variable["name"].as_str().unwrap()), Vec::from_iter(quoted).join(",")));
    }
    dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .map(|panel| ask(panel, &panel["targets"][0]["rawSql"], &variables))
        .collect()
}

#[test]
fn the_commits_dashboard_has_the_right_figures_whatever_the_names() {
    on_both_databases(|database| {
        let server = SqlServer::start(database, &[]);
        assert!(panels(&server, 0).concat().is_empty());
        record_runs(&server.http);
        let odd = r#"it's "odd" $__timeFrom() \"#;
        let create = json!({"name": odd, "labels": {"branch": odd}, "started_at": "2026-01-01T10:00:00Z"});
        record_run(&server.http, create, odd, 4);

        let expected = [
            ["aaa|15|19.9|20", "bbb|37.5|59.39999999999999|60"],
            ["1767261600|15|19.9|20", "1767348000|37.5|59.39999999999999|60"],
            ["aaa|draw|1", "bbb|draw|2.5"],
            ["1767261600|draw|2", "1767348000|draw|5"],
        ];
        assert_eq!(panels(&server, 0), expected);
        let expected =
            ["(none)|60|79.6|80", "1767261600|60|79.6|80", &format!("(none)|{odd}|4"), &format!("1767261600|{odd}|8")];
        assert_eq!(panels(&server, 1).concat(), expected);
    });
}
