//! The views of deploy/spark in a real Spark, over a copy of a bucket, against the server's own SQL.

mod awkward;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use jiff::Timestamp;
use serde_json::{Value, json};
use tempfile::TempDir;
use tracedock_model::wire;

use crate::harness::{Api, Database, Server, column, path, tool, wait_for};
use crate::seaweed::{Seaweed, wait_for_export};

const TABLES: [&str; 12] = [
    "sessions",
    "spans",
    "messages",
    "counters",
    "samples",
    "intervals",
    "allocations",
    "dispatches",
    "flows",
    "steps",
    "frames",
    "span_stats",
];

const FIXTURES: [&str; 14] = [
    "chrome-json/node.json",
    "chrome-json/viztracer.json",
    "perf-script/two-events.txt",
    "perfetto/builder.pftrace",
    "pprof/go-cpu.pb.gz",
    "pprof/go-heap.pb.gz",
    "pycrunch-trace/short.pycrunch-trace",
    "rcp/ocl.csv",
    "rocprof/4100_results.db",
    "strace/stacks.strace",
    "strace/threads.strace",
    "tracy-file/details.tracy",
    "tracy-file/features.tracy",
    "tracy-file/shop-0.14.0.tracy",
];

/// A server, and a folder for the copy of its blob store.
struct Fleet {
    server: Server,
    database: Database,
    prefix: &'static str,
    root: PathBuf,
}

impl Fleet {
    fn start(seaweed: &Seaweed, folder: &Path, prefix: &'static str) -> Self {
        let database = Database::sqlite();
        let server = Server::spawn(seaweed.command(&database, prefix).args(["serve", "--push-session-silence=1s"])).0;
        Self { server, database, prefix, root: folder.join(prefix) }
    }

    fn copy_bucket(&self, seaweed: &Seaweed) {
        let busy = "SELECT count(*) FROM sessions WHERE state = 'live' OR due_ms IS NOT NULL";
        wait_for("the sessions to settle", || (self.database.sql(busy) == 0).then_some(()));
        wait_for_export(&self.database);
        for key in seaweed.keys(self.prefix) {
            write(&self.root.with_file_name(&key), seaweed.get(&key));
        }
    }

    /// The files of a session in one folder of the copy. `session` is as the harness gives it.
    fn files(&self, table: &str, session: &str) -> Vec<PathBuf> {
        let folder = self.root.join(table).join(format!("session={}", id_of(session)));
        std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    /// Lists another session in the copy, with the record of `like` as `edit` leaves it, and a block that cannot be read.
    fn add_decoy(&self, like: &str, id: &str, key: i64, edit: impl Fn(&mut Value)) {
        let mut record = serde_json::from_slice(&std::fs::read(&self.files("sessions", like)[0]).unwrap()).unwrap();
        edit(&mut record);
        write(&self.root.join(format!("sessions/session={id}/{key}.json")), record.to_string());
        write(&self.root.join(format!("spans/session={id}/{key}-0.parquet")), "not Parquet");
    }

    fn check(&self, query: &str, expected: Expected) -> Check {
        Check { root: self.root.clone(), sessions: None, query: query.to_owned(), expected }
    }

    fn same_as_server(&self, query: &str) -> Check {
        self.check(query, Expected::Answer(self.server.send("POST", "sql", query.to_owned()).expect(200)))
    }
}

struct Check {
    root: PathBuf,
    /// The sessions that the views are made for, if not all.
    sessions: Option<Vec<String>>,
    query: String,
    expected: Expected,
}

enum Expected {
    Answer(Value),
    Error(&'static str),
    /// The plan has none of these columns.
    PlanWithout(&'static [&'static str]),
}

fn id_of(session: &str) -> &str {
    session.strip_prefix("sessions/").unwrap()
}

fn write(file: &Path, bytes: impl AsRef<[u8]>) {
    std::fs::create_dir_all(file.parent().unwrap()).unwrap();
    std::fs::write(file, bytes).unwrap();
}

fn record(server: &Api, batch: &tracedock_model::Batch) -> String {
    let session = server.create(json!({"labels": {"branch": "main"}}));
    server.put_batch(&session, 0, wire::encode(batch));
    server.finish(&session, 1);
    session
}

/// One test, because Spark and SeaweedFS take long to start.
#[test]
fn spark_has_the_tables_of_the_server() {
    let seaweed = Seaweed::start();
    let folder = TempDir::new().unwrap();
    let mut checks = every_row_is_the_same(&seaweed, folder.path());
    checks.extend(a_sparse_bucket_with_other_files(&seaweed, folder.path()));
    let query = "SELECT * FROM sessions".to_owned();
    checks.push(Check {
        root: folder.path().join("misspelt"),
        sessions: None,
        query,
        expected: Expected::Error("PATH_NOT_FOUND"),
    });

    let answers = run_spark(folder.path(), &checks);
    assert_eq!(answers.len(), checks.len());
    let faults: Vec<_> = checks.iter().zip(&answers).filter_map(|(check, answer)| fault(check, answer)).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

fn every_row_is_the_same(seaweed: &Seaweed, folder: &Path) -> Vec<Check> {
    let fleet = Fleet::start(seaweed, folder, "full");
    let server = &fleet.server;
    let traces = std::fs::read(path("tests/fixtures/push/otlp-traces.bin")).unwrap();
    let push = server.request("POST", "/v1/traces").header("content-type", "application/x-protobuf");
    push.body(traces).send().unwrap().error_for_status().unwrap();
    let uploads = FIXTURES.map(|fixture| server.upload_fixture(fixture));
    let late = [0, 1, 2].map(|seed| record(server, &awkward::batch(seed)));
    let long = record(server, &awkward::long_batch());
    // The nesting pass then replaces blocks that are in the bucket already.
    wait_for_export(&fleet.database);
    server.put_batch(&late[0], 1, wire::encode(&awkward::batch(3)));
    fleet.copy_bucket(seaweed);
    assert!(fleet.files("spans", &long).len() > 1 && !fleet.files("retired", &late[0]).is_empty());

    // Blocks that must not count: a live session's, and those of a deleted session whose id was used again.
    let upload = id_of(&uploads[0]);
    let block = std::fs::read(&fleet.files("spans", &uploads[0])[0]).unwrap();
    write(&fleet.root.join("spans/session=live/900-0.parquet"), &block);
    fleet.add_decoy(&long, upload, 0, |_| {});
    fleet.add_decoy(&long, "unsettled", 901, |record| record["is_settled"] = false.into());
    write(&fleet.root.join(format!("spans/session={upload}/0-0.parquet")), &block);
    write(&fleet.root.join("spans/session=unsettled/901-0.parquet"), &block);

    let mut checks: Vec<_> = TABLES.map(|table| fleet.same_as_server(&format!("SELECT * FROM {table}"))).into();
    for Check { query, expected, .. } in &checks {
        assert!(matches!(expected, Expected::Answer(answer) if answer["items"][0].is_object()), "{query} has no rows");
    }
    let docs = std::fs::read_to_string(path("docs/spark.md")).unwrap();
    checks.push(fleet.same_as_server(docs.split(r#"""""#).nth(1).unwrap()));
    let unread = &["self_correction_ns", "depth", "stack", "start_ns", "track"];
    let plain = "EXPLAIN FORMATTED SELECT name, sum(duration_ns) FROM spans GROUP BY name";
    checks.push(fleet.check(plain, Expected::PlanWithout(unread)));
    checks
}

/// Most kinds have no folder, and most columns are in no block. Two other sessions fail any query that reads them.
fn a_sparse_bucket_with_other_files(seaweed: &Seaweed, folder: &Path) -> Vec<Check> {
    let fleet = Fleet::start(seaweed, folder, "sparse");
    let session = fleet
        .server
        .record(json!({"labels": {"branch": "main"}}), json!({"spans": [{"name": "draw", "duration_ns": 5}]}));
    // This is how docs/spark.md says to replace what an older release exported.
    wait_for_export(&fleet.database);
    seaweed.put(&seaweed.keys("sparse/sessions")[0]);
    fleet.database.sql("UPDATE sessions SET exported = 0");
    fleet.copy_bucket(seaweed);
    fleet.add_decoy(&session, "damaged", 900, |record| record["labels"] = json!({}));
    fleet.add_decoy(&session, "old", 901, |record| record["is_settled"] = Value::Null);

    let id = id_of(&session);
    let of_session = |table| fleet.same_as_server(&format!("SELECT * FROM {table} WHERE session_id = '{id}'"));
    let mut checks: Vec<_> = TABLES[1..].iter().map(of_session).collect();
    checks.push(fleet.check("SELECT * FROM sessions", Expected::Error("session old was exported without")));
    checks.push(fleet.check("SELECT name FROM spans WHERE session_id = 'damaged'", Expected::Error("900-0.parquet")));
    // `old` is left out by its id, and `damaged` by its labels.
    let labelled =
        "SELECT spans.name FROM spans JOIN sessions s ON s.id = session_id WHERE s.labels['branch'] = 'main'";
    checks.push(Check { sessions: Some(vec![id.to_owned(), "damaged".to_owned()]), ..fleet.same_as_server(labelled) });
    checks
}

fn run_spark(folder: &Path, checks: &[Check]) -> Vec<Value> {
    tool(&["apt", "default-jre-headless"]);
    let python = tool(&["python", "spark"]).join("bin/python");
    let mut command = Command::new(&python);
    command.arg("-B").arg(path("tests/outside/spark/run_queries.py")).current_dir(folder);
    command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", folder).env("SPARK_LOCAL_DIRS", folder);
    command.env("PYTHONPATH", path("deploy/spark")).env("PYSPARK_PYTHON", &python);
    command.env("SPARK_LOCAL_IP", "127.0.0.1").env("SPARK_LOCAL_HOSTNAME", "localhost");
    let mut spark = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let queries: Value = checks.iter().map(|check| json!([check.root, check.sessions, check.query])).collect();
    write!(spark.stdin.take().unwrap(), "{queries}").unwrap();
    let output = spark.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn fault(Check { query, expected, .. }: &Check, answer: &Value) -> Option<String> {
    let fault = match (expected, answer["error"].as_str()) {
        (Expected::Error(mention), Some(error)) if error.contains(mention) => None,
        (_, Some(error)) => Some(error.to_owned()),
        (Expected::Error(mention), None) => Some(format!("there was no error with {mention:?}")),
        (Expected::Answer(expected), None) => difference(expected, answer),
        (Expected::PlanWithout(columns), None) => {
            let plan = answer["items"][0]["plan"].as_str().unwrap();
            let mentions = |column: &&str| plan.contains(&format!("{column}#"));
            (!mentions(&"duration_ns") || columns.iter().any(mentions)).then(|| plan.to_owned())
        }
    };
    fault.map(|fault| format!("{query}\n{fault}"))
}

fn difference(server: &Value, spark: &Value) -> Option<String> {
    let columns = column(server["columns"].as_array().unwrap(), "name");
    if columns != spark["columns"] {
        return Some(format!("the server has the columns {columns}, and Spark {}", spark["columns"]));
    }
    let mut surplus = BTreeMap::<String, i64>::new();
    for (answer, sign) in [(server, 1), (spark, -1)] {
        for item in answer["items"].as_array().unwrap() {
            let cells = columns.as_array().unwrap().iter().map(|name| cell(item, name.as_str().unwrap()));
            *surplus.entry(cells.collect::<Value>().to_string()).or_default() += sign;
        }
    }
    surplus.retain(|_, count| *count != 0);
    let side = |count: i64| if count > 0 { "server" } else { "Spark " };
    let rows: Vec<_> = surplus.iter().take(20).map(|(row, count)| format!("{} {row:.400}", side(*count))).collect();
    (!rows.is_empty()).then(|| format!("{} rows differ in {columns}:\n{}", surplus.len(), rows.join("\n")))
}

/// Spark's timestamps end at the microsecond.
fn cell(item: &Value, column: &str) -> Value {
    match item[column].as_str().filter(|_| column.ends_with("_at")) {
        Some(time) => time.parse::<Timestamp>().unwrap().as_microsecond().into(),
        None => item[column].clone(),
    }
}
