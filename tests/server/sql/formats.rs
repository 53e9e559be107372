//! The formats of an answer, and the command.

use std::io::{Read, Write};
use std::net::TcpStream;

use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::{Value, json};
use tracedock_sql::arrow::ipc::reader::StreamReader;

use super::ask;
use crate::across::id;
use crate::harness::commands::with_user;
use crate::harness::{Database, Reply, Server};

/// It fails after several megabytes.
const FAILS_LATE: &str = "SELECT value, 1 / (200000 - value) AS part FROM range(300000)";

fn parquet_rows(file: Vec<u8>) -> Option<i64> {
    Some(SerializedFileReader::new(bytes::Bytes::from(file)).ok()?.metadata().file_metadata().num_rows())
}

fn arrow_rows(file: &[u8]) -> Option<usize> {
    StreamReader::try_new(file, None).ok()?.map(|batch| Some(batch.ok()?.num_rows())).sum()
}

#[test]
fn each_format_carries_the_values() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    server.create(json!({"name": "=cmd(\"x\")", "labels": {"a": "1"}}));
    let statement = "SELECT a.name, b.name, a.labels, -1.5 AS \"+f\", a.duration_ns, 9007199254740993 AS big,
                     to_timestamp(1) AS time FROM sessions a, sessions b";
    let name = "=cmd(\"x\")";
    let labels = json!({"a": "1", "service_name": name});
    let mut item = json!({"name": name, "name_2": name, "labels": labels, "+f": -1.5, "duration_ns": null,
        "big": 9007199254740993i64, "time": "1970-01-01T00:00:01Z"});
    let answer = ask(&server, "", statement).expect(200);
    assert_eq!(answer["items"], json!([item]));
    assert_eq!(answer["columns"][1], json!({"name": "name_2", "type": "Utf8"}));
    item["labels"] = json!(labels.to_string());
    assert_eq!(ask(&server, "format=rows", statement).expect(200), json!([item]));

    let csv = ask(&server, "format=csv", statement);
    assert_eq!(csv.headers["content-type"], "text/csv; charset=utf-8");
    let rows = csv::ReaderBuilder::new().has_headers(false).from_reader(&csv.body[..]).into_deserialize();
    let rows: Vec<Vec<String>> = rows.map(Result::unwrap).collect();
    assert_eq!(rows[0], ["name", "name_2", "labels", "'+f", "duration_ns", "big", "time"]);
    let guarded = format!("'{name}");
    assert_eq!(
        rows[1],
        [&guarded, &guarded, &labels.to_string(), "-1.5", "", "9007199254740993", "1970-01-01T00:00:01Z"]
    );
    assert_eq!(ask(&server, "format=csv", "SELECT duration_ns FROM sessions").text(), "\"duration_ns\"\r\n\"\"\r\n");
    assert_eq!(parquet_rows(ask(&server, "format=parquet", statement).body), Some(1));
    assert_eq!(arrow_rows(&ask(&server, "format=arrow", statement).body), Some(1));
    ask(&server, "format=xml", statement).expect_problem(400, "invalid_request", "parquet");
}

#[test]
fn an_answer_of_no_rows_or_of_many_chunks_is_whole_in_each_format() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    for rows in [0, 150_000] {
        let statement = format!("SELECT value, 'number ' || value AS text FROM range({rows})");
        let ask = |format: &str| ask(&server, &format!("format={format}"), &statement);
        assert_eq!(ask("json").expect(200)["items"].as_array().unwrap().len(), rows);
        assert_eq!(ask("rows").expect(200).as_array().unwrap().len(), rows);
        assert_eq!(ask("csv").text().lines().count(), rows + 1);
        assert_eq!(parquet_rows(ask("parquet").body), Some(rows as i64));
        assert_eq!(arrow_rows(&ask("arrow").body), Some(rows));
    }
}

#[test]
fn an_answer_that_fails_midway_breaks_off_and_is_no_valid_file() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    assert!(Reply::try_from(server.request("POST", "sql?format=arrow").body(FAILS_LATE)).is_err());
    for format in ["json", "csv", "parquet", "arrow"] {
        // With HTTP/1.0 the end of the connection is the end of the body.
        let mut socket = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
        let length = FAILS_LATE.len();
        write!(socket, "POST /api/v1/sql?format={format} HTTP/1.0\r\nContent-Length: {length}\r\n\r\n{FAILS_LATE}")
            .unwrap();
        let mut reply = Vec::new();
        socket.read_to_end(&mut reply).unwrap();
        assert!(reply.starts_with(b"HTTP/1.0 200"));
        let file = reply.split_off(reply.windows(4).position(|end| end == b"\r\n\r\n").unwrap() + 4);
        assert!(file.ends_with(b"Divide by zero error\n"), "{format}");
        let is_valid = match format {
            "json" => serde_json::from_slice::<Value>(&file).is_ok(),
            "csv" => csv::Reader::from_reader(&file[..]).records().all(|row| row.is_ok()),
            "parquet" => parquet_rows(file).is_some(),
            _ => arrow_rows(&file).is_some(),
        };
        assert!(!is_valid, "{format}");
    }
}

#[test]
fn the_command_prints_a_table_or_a_file() {
    with_user(|server, user| {
        let batch = |name: &str| json!({"spans": [{"name": name, "start_ns": 0, "duration_ns": 1500}]});
        let session = server.record(json!({"labels": {"branch": "main"}}), batch("a\u{1b}[0m"));
        server.record(json!({}), batch("other"));
        let statement = "-- costs\nSELECT name, sum(self_ns) AS \">self\", max(file) AS file FROM spans GROUP BY 1";
        let table = "name        >self  file\na\\u{1b}[0m   1500  -\n";
        assert_eq!(user.run(0, &["sql", "--session", &id(&session)[..6], statement]).stdout, table);
        assert_eq!(user.run(0, &["sql", "--selector", r#"{branch="main"}"#, statement]).stdout, table);
        let count = "SELECT count(*) AS n FROM spans";
        assert_eq!(user.run(0, &["sql", "--json", count]).json()["items"], json!([{"n": 2}]));
        assert_eq!(user.run(0, &["sql", "--format", "csv", count]).stdout, "\"n\"\r\n2\r\n");
        user.run(1, &["sql", "SELECT nme FROM spans"]).says("the nearest is name");
        user.run(1, &["sql", "--format", "arrow", FAILS_LATE]).says("broke off");
        assert_eq!(user.run(1, &["sql", FAILS_LATE]).says("broke off").stdout, "");
    });
}
