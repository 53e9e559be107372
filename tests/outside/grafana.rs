//! Grafana's own Connect client, the dashboards' queries, Prometheus and promtool.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use axum::extract::{Path, Request};
use axum::routing::{get, post};
use serde_json::{Value, json};

use crate::harness::pyroscope::Select;
use crate::harness::tracy::{Port, build};
use crate::harness::{Api, Database, Reply, Server, path, tool, wait_for};
use crate::programs::{Background, isolated};

/// Stands in for the two routes of a Grafana server that `mcp-grafana` needs, and gives its URL.
fn start_proxy(runtime: &tokio::runtime::Runtime, api: Api) -> String {
    let source = json!({"id": 1, "uid": "tracedock", "name": "Tracedock", "type": "grafana-pyroscope-datasource"});
    let forward = async move |Path(method): Path<String>, request: Request| {
        let body = axum::body::to_bytes(request.into_body(), usize::MAX).await.unwrap();
        let reply = tokio::task::spawn_blocking(move || api.call(&method, body.into())).await.unwrap();
        (axum::http::StatusCode::from_u16(reply.status).unwrap(), reply.headers, reply.body)
    };
    let routes = axum::Router::new()
        .route("/api/datasources/uid/tracedock", get(async move || axum::Json(source)))
        .route("/api/datasources/proxy/uid/tracedock/querier.v1.QuerierService/{method}", post(forward));
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    runtime.spawn(axum::serve(listener, routes).into_future());
    url
}

#[test]
fn grafanas_client_reads_a_tracy_sessions_flame_graph_and_series() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let session = server.capture(&build("0.13.1", "features", &[]), &[]);
    let top = server.get(&format!("{session}/top?metric=time"));

    let runtime = tokio::runtime::Runtime::new().unwrap();
    let mut command = isolated(tool(&["python", "agents"]).join("bin/mcp-grafana"));
    command.args(["-usage-stats", "disabled", "-enabled-tools", "pyroscope"]);
    command.env("GRAFANA_URL", start_proxy(&runtime, Api::clone(&server))).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut client = Background(command.spawn().unwrap());
    let mut answers = BufReader::new(client.0.stdout.take().unwrap()).lines();
    let mut ask = |method: &str, params: Value| {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        writeln!(client.0.stdin.as_ref().unwrap(), "{request}").unwrap();
        let mut answers = answers.by_ref().map(|line| line.unwrap().parse::<Value>().unwrap());
        let answer = answers.find(|answer| answer["id"] == 1).unwrap();
        assert!(answer["result"].is_object() && answer["result"]["isError"] != true, "{answer}");
        answer["result"]["content"][0]["text"].as_str().unwrap_or_default().to_owned()
    };
    let about = json!({"name": "test", "version": "1"});
    ask("initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": about}));
    let mut call = |name: &str, mut arguments: Value| {
        arguments["data_source_uid"] = json!("tracedock");
        ask("tools/call", json!({"name": name, "arguments": arguments}))
    };

    assert!(call("list_pyroscope_profile_types", json!({})).contains("spans:time:µs::"));
    assert!(call("list_pyroscope_label_names", json!({})).contains("service_name"));
    assert!(call("list_pyroscope_label_values", json!({"name": "service_name"})).contains("features"));
    let query = json!({"profile_type": "spans:time:µs::", "matchers": r#"{service_name="features"}"#});
    let answer: Value = call("query_pyroscope", query).parse().unwrap();
    let started_at: jiff::Timestamp = server.get(&session)["started_at"].as_str().unwrap().parse().unwrap();
    let in_microseconds = |time_ns: &Value| time_ns.as_f64().unwrap() / 1000.0;
    let points = answer["metrics"]["series"][0]["points"].as_array().unwrap();
    assert_eq!((points.len(), &points[0][0]), (1, &json!(started_at.as_millisecond())));
    assert!((points[0][1].as_f64().unwrap() - in_microseconds(&top["total"])).abs() < 0.01, "{points:?}");

    // Its table has the columns self, self %, sum %, total, total % and function.
    let table = answer["profile"].as_str().unwrap();
    assert!(table.starts_with(&format!("Total: {}\n", in_microseconds(&top["total"]).round())), "{table}");
    for function in &top["items"].as_array().unwrap()[..5] {
        let row = table.lines().find(|row| row.ends_with(&format!("  {}", function["name"].as_str().unwrap())));
        let cells: Vec<_> = row.unwrap().split_whitespace().collect();
        for (cell, cost) in [(cells[0], "self"), (cells[3], "total")] {
            // Each node is rounded to a microsecond, and a function may have several.
            assert!((cell.parse::<f64>().unwrap() - in_microseconds(&function[cost])).abs() < 10.0, "{table}");
        }
    }
}

fn dashboard(name: &str) -> Value {
    std::fs::read_to_string(path("deploy/grafana/dashboards").join(name)).unwrap().parse().unwrap()
}

fn targets(dashboard: &Value) -> impl Iterator<Item = &Value> {
    let sources = std::fs::read_to_string(path("deploy/grafana/provisioning/datasources/tracedock.yml")).unwrap();
    dashboard["panels"].as_array().unwrap().iter().flat_map(move |panel| {
        let [uid, kind] = ["uid", "type"].map(|field| panel["datasource"][field].as_str().unwrap());
        assert!(sources.contains(&format!("uid: {uid}\n    type: {kind}\n")), "{panel}");
        panel["targets"].as_array().unwrap()
    })
}

fn send_some_data(api: &Api) {
    api.record(
        json!({"name": "game"}),
        json!({"spans": [{"name": "a", "track": "main", "start_ns": 0, "duration_ns": 5000}]}),
    );
    for name in ["app.cpu", "app.inuse_space"] {
        assert_eq!(api.send("POST", &format!("/ingest?name={name}"), "main;work 3").status, 200);
    }
}

#[test]
fn the_profile_dashboard_has_data_for_every_type() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    send_some_data(&server);
    let dashboard = dashboard("profiles.json");
    let types = server.profile_types();
    assert_eq!(types.len(), 5);
    let variables = dashboard["templating"]["list"].as_array().unwrap();
    assert_eq!(variables[0]["query"]["type"], "profileType");
    for profile_type in types {
        let mut text = json!(targets(&dashboard).collect::<Vec<_>>()).to_string().replace("$type", &profile_type);
        for variable in &variables[1..] {
            let label = variable["query"]["labelName"].as_str().unwrap();
            // This is how Grafana asks for a variable's values.
            let values = server.label_values(label, &format!("{profile_type}{{}}"));
            text = text.replace(&format!("${}", variable["name"].as_str().unwrap()), &values[0]);
        }
        for target in text.parse::<Value>().unwrap().as_array().unwrap() {
            let now_ms = jiff::Timestamp::now().as_millisecond();
            let [id, selector] = ["profileTypeId", "labelSelector"].map(|field| target[field].as_str().unwrap());
            let select = Select::new(id, selector, now_ms - 6 * 3_600_000, now_ms);
            let group_by: Vec<_> = target["groupBy"].as_array().unwrap().iter().filter_map(Value::as_str).collect();
            let found = match target["queryType"].as_str().unwrap() {
                "metrics" => server.series(&select, 60.0, &group_by).len(),
                _ => server.merged_stacks(&select).len(),
            };
            assert_eq!(found, 1, "{target}");
        }
    }
}

#[test]
fn prometheus_scrapes_the_server_and_answers_every_dashboard_query_and_rule() {
    tool(&["apt", "prometheus"]);
    let database = Database::sqlite();
    let admin = database.token("admin", "admin");
    let reader = database.token("prometheus", "read");
    let server = Server::start(&database, &[]);
    let api = server.with_token(&admin);
    let folder = database.folder.path();
    send_some_data(&api);

    let config = std::fs::read_to_string(path("deploy/prometheus/prometheus.yml"))
        .unwrap()
        .replace("tracedock:8470", server.url.trim_start_matches("http://"))
        .replace("/run/secrets/", "")
        .replace("15s", "1s");
    std::fs::write(folder.join("prometheus.yml"), config).unwrap();
    std::fs::write(folder.join("tracedock_token"), reader).unwrap();
    std::fs::write(folder.join("metrics.txt"), api.fetch("/metrics").body).unwrap();
    std::fs::copy(path("deploy/prometheus/alerts.yml"), folder.join("alerts.yml")).unwrap();
    for check in [&["metrics"][..], &["config", "prometheus.yml"], &["rules", "alerts.yml"]] {
        let metrics = std::fs::File::open(folder.join("metrics.txt")).unwrap();
        let output =
            Command::new("promtool").arg("check").args(check).current_dir(folder).stdin(metrics).output().unwrap();
        assert!(output.status.success(), "{check:?}: {}", String::from_utf8_lossy(&output.stderr));
    }

    let port = Port::reserve();
    let mut command = isolated("prometheus");
    command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=error"]);
    let _running = Background(
        command.arg(format!("--web.listen-address={}", port.address())).current_dir(folder).spawn().unwrap(),
    );
    let prometheus = Api::new(&format!("http://{}", port.address()));
    let ask = |path: &str, query: &str| {
        let reply = Reply::try_from(prometheus.request("GET", path).query(&[("query", query)])).ok()?;
        (reply.status != 503).then(|| reply.expect(200)["data"].take())
    };
    let wait_for_data = |query: &str| {
        wait_for(query, || ask("query", query).filter(|data| data["result"][0].is_object()));
    };
    for target in targets(&dashboard("health.json")) {
        wait_for_data(&target["expr"].as_str().unwrap().replace("$__rate_interval", "1m"));
    }
    let rules = ask("rules", "").unwrap();
    assert_eq!(rules["groups"][0]["rules"].as_array().unwrap().len(), 8);
    for rule in rules["groups"][0]["rules"].as_array().unwrap() {
        // A rule over a metric that does not exist would never fire.
        let query = rule["query"].as_str().unwrap();
        query
            .split(" > ")
            .flat_map(|side| side.split(" == "))
            .filter(|side| side.parse::<f64>().is_err())
            .for_each(wait_for_data);
        // A scrape that a busy machine makes late shows as an outage, until the next.
        wait_for(query, || ask("query", query).filter(|data| data["result"] == json!([])));
    }
}
