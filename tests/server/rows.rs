//! Whole lists as CSV.

use serde_json::{Value, json};

use crate::harness::{Api, Database, Server, column};

/// One column of a list as CSV. The reader fails on a row with too few cells.
fn cells(server: &Api, path: &str, name: &str) -> Vec<String> {
    let reply = server.fetch(&format!("{path}&format=csv"));
    assert_eq!(reply.status, 200, "{path}: {}", reply.text());
    assert!(!reply.headers.contains_key("x-next-cursor"), "{path}");
    let mut reader = csv::Reader::from_reader(&*reply.body);
    let position = reader.headers().unwrap().iter().position(|header| header == name).unwrap();
    reader.records().map(|record| record.unwrap()[position].to_owned()).collect()
}

fn span(number: usize) -> Value {
    json!({"name": format!("n{number}"), "start_ns": number % 70, "duration_ns": number % 9, "track": format!("t{}", number % 120)})
}

#[test]
fn without_a_limit_a_table_has_every_row_in_the_order_of_the_pages() {
    let database = Database::sqlite();
    let server = Server::start(&database, &["--max-reply-size", "20KB"]);
    let session = server.create(json!({}));
    for number in 0..3 {
        let spans: Vec<_> = (400 * number..400 * (number + 1)).map(span).collect();
        server.put_batch(&session, number, json!({"spans": spans}).to_string());
        server.finish(&session, number + 1);
    }
    let id = session.trim_start_matches("sessions/");
    let lists = ["spans?", "spans?order=latest", "spans?order=slowest", "stats?", "top?", "tracks?", "timeline?"];
    let paths = lists.map(|list| format!("{session}/{list}"));
    for path in paths.into_iter().chain([format!("compare?base={id}&head={id}")]) {
        let names = column(&server.items(&path), "name");
        assert!(names.as_array().unwrap().len() > 100, "{path}");
        assert_eq!(json!(cells(&server, &path, "name")), names, "{path}");

        let cursor = server.get(&format!("{path}&limit=5"))["next_cursor"].clone();
        let rest = cells(&server, &format!("{path}&cursor={}", cursor.as_str().unwrap()), "name");
        assert_eq!(json!(rest), json!(names.as_array().unwrap()[5..]), "{path}");
    }
}

#[test]
fn so_has_a_table_of_sessions() {
    let database = Database::sqlite();
    let server = Server::start(&database, &["--max-reply-size", "20KB"]);
    server.create(json!({"labels": {"only": "oldest"}}));
    for _ in 0..110 {
        server.create(json!({}));
    }
    let labels = cells(&server, "sessions?state=live", "labels.only");
    assert_eq!((labels.len(), &*labels[110]), (111, "oldest"));
}

#[test]
fn a_table_larger_than_the_memory_for_queries_is_whole_or_refused() {
    const BATCHES: usize = 40;
    let database = Database::sqlite();
    let server = Server::start(&database, &["--query-memory", "32MB"]);
    let session = server.create(json!({}));
    // Every row repeats the long name, so the table is far larger than its blocks.
    let name = "n".repeat(1000);
    for number in 0..BATCHES {
        let start = |index| BATCHES * index + number;
        let spans: Vec<_> =
            (0..1000).map(|index| json!({"name": name, "start_ns": start(index), "duration_ns": 1})).collect();
        server.put_batch(&session, number, json!({"spans": spans}).to_string());
    }
    server.finish(&session, BATCHES);
    let starts = cells(&server, &format!("{session}/spans?"), "start_ns");
    assert!(starts.into_iter().eq((0..1000 * BATCHES).map(|start_ns| start_ns.to_string())));

    database.sql("UPDATE blocks SET checksum = 0");
    server.fetch(&format!("{session}/spans?format=csv")).expect_problem(500, "damaged_data", "damaged");
}

#[test]
fn an_empty_list_has_a_header_with_the_columns_that_its_items_would_have() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let session = server.record(json!({}), json!({"spans": [span(1)]}));
    let header = |path: &str| {
        let reply = server.fetch(&format!("{path}&format=csv"));
        csv::Reader::from_reader(&*reply.body).headers().unwrap().iter().map(str::to_owned).collect::<Vec<_>>()
    };
    let lists = ["spans?", "stats?", "top?"].map(|list| (format!("{session}/{list}"), "&name=none"));
    for (path, no_match) in lists.into_iter().chain([("sessions?".to_owned(), "&state=live")]) {
        let empty = header(&format!("{path}{no_match}"));
        assert!(header(&path).iter().all(|column| empty.contains(column)), "{path}: {empty:?}");
        assert!(cells(&server, &format!("{path}{no_match}"), "name").is_empty(), "{path}");
    }
    assert_eq!(server.fetch(&format!("{session}/sources?format=csv&limit=5")).text(), "\"file\",\"lines\"\r\n");
    assert!(cells(&server, &format!("{session}/locks?"), "waits.count").is_empty());
}
