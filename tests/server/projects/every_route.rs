//! Calls every operation of the OpenAPI document, and the SQL port, as an admin of `blue`, with the ids, names and labels
//! of `red`'s data. Each answer must be the same, byte for byte, as before `red` had any data, and `red` must see no change.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};

use regex::Regex;
use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use crate::harness::pprof::{ALLOCATIONS, Profile};
use crate::harness::sql_wire::SqlServer;
use crate::harness::tracy::Port;
use crate::harness::{Api, Reply, on_both_databases, path, wait_for};

/// It is in all of `red`'s data, and in no request.
const SECRET: &str = "classified";
const RED_SESSION: &str = "aaaaaaaa-0000-4000-8000-000000000001";
const BLUE_SESSION: &str = "bbbbbbbb-0000-4000-8000-000000000001";
const SELECTOR: &str = r#"{service_name="shop"}"#;
const PROFILE_TYPE: &str = "memory:alloc_space:bytes:space:bytes";
const PUSHED_AT_SECONDS: i64 = 1_790_000_000;
const START_MS: i64 = (PUSHED_AT_SECONDS - 600) * 1000;
const END_MS: i64 = (PUSHED_AT_SECONDS + 600) * 1000;
/// These describe no project, or what `red` has none of: discovered programs, and samples that name a span.
const FIND_NOTHING_FOR_RED: [&str; 6] = [
    "/api/v1/people",
    "/api/v1/tracy/clients",
    "/metrics",
    "/querier.v1.QuerierService/SelectMergeSpanProfile",
    "/settings.v1.SettingsService/Get",
    "/settings.v1.SettingsService/Set",
];

/// Both teams have a service `shop` with the same names in it, so that anything merged shows in the figures.
fn record_sessions(api: &Api, id: &str, text: &str, size: i64) {
    let span = |name: &str| json!({"name": name, "track": text, "start_ns": 0, "duration_ns": size});
    let batch = json!({"spans": [span("draw"), span(text)], "messages": [{"text": text}],
        "counters": [{"name": "draw", "time_ns": 0, "value": size}], "sources": [{"file": "draw.c", "text": text}]});
    let started_at = jiff::Timestamp::from_second(PUSHED_AT_SECONDS - size).unwrap();
    let mut session = json!({"name": "shop", "labels": {"branch": "main", text: text}, "started_at": started_at});
    api.record(session.clone(), batch.clone());
    session["id"] = id.into();
    session["part"] = json!({"recording_id": id, "number": 0});
    api.record(session, batch);
    let profile = Profile::new(ALLOCATIONS, PUSHED_AT_SECONDS, &[("main;draw", size), (&format!("main;{text}"), size)]);
    for name in ["memory", text] {
        api.push(
            &[("__name__", name), ("__delta__", "false"), ("service_name", "shop"), ("team", text), (text, text)],
            &profile,
        );
    }
    for rolling in api.items("sessions?state=live") {
        api.send("POST", &format!("{}/finish", Api::path_of(&rolling)), "").expect(200);
    }
}

/// Makes one of everything else that belongs to a project. Gives each id under the route that takes it.
fn add_belongings(red: &Api, closed: &Port) -> BTreeMap<&'static str, String> {
    let address = closed.address();
    let made = [
        ("/api/v1/tokens/", "tokens".to_owned(), json!({"name": SECRET, "scopes": ["read"]})),
        ("/api/v1/grants/", "grants".to_owned(), json!({"group": SECRET, "role": "viewer"})),
        ("/api/v1/shares/", format!("sessions/{RED_SESSION}/shares"), json!({})),
        ("/api/v1/tracy/targets/", "tracy/targets".to_owned(), json!({"address": address, "name": SECRET})),
        (
            "/api/v1/scrape/targets/",
            "scrape/targets".to_owned(),
            json!({"url": format!("http://{address}"), "name": SECRET, "profiles": ["heap"]}),
        ),
    ];
    let ids = made.map(|(route, list, body)| {
        (route, red.send("POST", &list, body.to_string()).expect(201)["id"].as_str().unwrap().to_owned())
    });
    red.send("PATCH", "projects/red", json!({"retention_age_seconds": 777_777}).to_string()).expect(200);
    assert_eq!(red.send("POST", &format!("uploads?name={SECRET}"), "\0\0 no trace").status, 422);
    for list in ["tracy/targets", "scrape/targets"] {
        wait_for("a status", || red.items(list)[0]["detail"].as_str().map(drop));
    }
    ids.into()
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Call {
    method: String,
    route: String,
    /// The required parameters, and then at most one other.
    query: Vec<(String, String)>,
    is_plain: bool,
    scope: Option<String>,
}

/// What to try for a query parameter.
fn values_of(parameter: &str, route: &str) -> Vec<String> {
    let is_native = route.starts_with("/api/");
    let pyroscope_query = format!("{PROFILE_TYPE}{SELECTOR}");
    let values: &[&str] = match parameter {
        "session" | "span_session" | "subject" => &[RED_SESSION],
        "base" => &[SELECTOR, RED_SESSION, BLUE_SESSION],
        "head" => &[RED_SESSION, SELECTOR, BLUE_SESSION],
        "selector" | "baseline" => &[r#"{branch=~".+"}"#, SELECTOR],
        "id_prefix" => &[&RED_SESSION[..4], RED_SESSION],
        "search" => &["shop", &SECRET[1..]],
        "name" => &["draw"],
        "file" => &["draw.c"],
        "kind" if route.ends_with("/timeline/intervals") => &["frame"],
        "actor" => &["ci"],
        "format" if route.ends_with("/download") => &["chrome-json", "folded"],
        "format" if is_native => &["csv"],
        "query" if is_native => &["SELECT * FROM spans ORDER BY session_id, name"],
        "query" | "leftQuery" | "rightQuery" => &[&pyroscope_query],
        "from" | "leftFrom" | "rightFrom" if !is_native => &[&START_MS.to_string()],
        "until" | "leftUntil" | "rightUntil" => &[&END_MS.to_string()],
        _ => &[],
    };
    values.iter().map(ToString::to_string).collect()
}

/// These routes need a parameter that is optional in the document, since there is a choice.
fn also_needs(route: &str, parameter: &str) -> bool {
    match route.strip_prefix("/api/v1/") {
        Some("check") => parameter == "baseline",
        Some("download") => ["selector", "format"].contains(&parameter),
        Some("flamegraph" | "stats" | "timeline") => parameter == "selector",
        Some(_) => false,
        None => parameter.to_lowercase().ends_with("until"),
    }
}

fn calls(document: &Value) -> Vec<Call> {
    let mut calls = Vec::new();
    for (route, item) in document["paths"].as_object().unwrap() {
        for (method, operation) in item.as_object().unwrap() {
            let parameters = operation["parameters"].as_array().into_iter().flatten().filter(|it| it["in"] == "query");
            let names: Vec<_> = parameters.map(|it| (it["name"].as_str().unwrap(), it["required"] == true)).collect();
            let needed = names.iter().filter(|(name, is_required)| *is_required || also_needs(route, name));
            let first_value = |name| values_of(name, route).into_iter().next().expect("add the parameter to values_of");
            let plain = Call {
                method: method.to_uppercase(),
                route: route.clone(),
                query: needed.map(|(name, _)| ((*name).to_owned(), first_value(name))).collect(),
                is_plain: true,
                scope: operation["security"][0]["bearer"][0].as_str().map(str::to_owned),
            };
            for (name, _) in names {
                for value in values_of(name, route) {
                    let others = plain.query.iter().filter(|(other, _)| other != name).cloned();
                    let query = others.chain([(name.to_owned(), value)]).collect();
                    calls.push(Call { query, is_plain: false, ..plain.clone() });
                }
            }
            calls.push(plain);
        }
    }
    calls
}

impl Call {
    fn is_read(&self) -> bool {
        self.method == "GET" || (self.scope.as_deref() == Some("read") && !self.route.contains("/shares"))
    }

    fn names_something(&self) -> bool {
        ["{id}", "{recording_id}", "{name}"].iter().any(|parameter| self.route.contains(parameter))
            && !self.route.contains("/people/")
    }

    fn request(&self, api: &Api, ids: &BTreeMap<&str, String>) -> RequestBuilder {
        // People and their tokens belong to no project, so any id will do for them.
        let kinds = ["/sessions/", "/captures/", "/recordings/", "/people/", "/personal-tokens/"];
        let is_session = kinds.iter().any(|kind| self.route.contains(kind));
        let id = ids.iter().find(|(route, _)| self.route.starts_with(**route)).map(|(_, id)| &**id);
        assert!(is_session || id.is_some() || !self.route.contains("{id}"), "add {} to add_belongings", self.route);
        let path = Regex::new(r"\{(recording_)?id}").unwrap().replace(&self.route, id.unwrap_or(RED_SESSION));
        let path = path.replace("{name}", "red").replace("{n}", "1").replace("{filename}", "trace.json");
        api.request(&self.method, &path).query(&self.query).header("content-type", "application/json").body(self.body())
    }

    fn body(&self) -> String {
        let range = json!({"start": START_MS, "end": END_MS});
        let with = |mut body: Value, key: &str, value: Value| {
            body[key] = value;
            body
        };
        let select = with(with(range.clone(), "labelSelector", SELECTOR.into()), "profileTypeID", PROFILE_TYPE.into());
        let body = match (&*self.method, self.route.rsplit('/').next().unwrap()) {
            ("GET" | "DELETE", _) => return String::new(),
            (_, "check") => return "max(draw) < 1s".to_owned(),
            (_, "sql") => return "SELECT name, count(*) FROM spans GROUP BY name ORDER BY name".to_owned(),
            (_, "uploads" | "files" | "{filename}") => {
                return std::fs::read_to_string(path("examples/trace.json")).unwrap();
            }
            (_, "ingest") => return "main;draw 1".to_owned(),
            (_, "sessions") => json!({"id": RED_SESSION}),
            (_, "{n}") => super::one_span(1),
            (_, "grants") => json!({"group": "spies", "role": "admin", "project": "red"}),
            (_, "projects") => json!({"name": "red"}),
            (_, "{name}") => json!({"retention_age_seconds": 1}),
            (_, "tokens") => json!({"name": "spy", "scopes": ["read"], "projects": ["red"]}),
            (_, "ProfileTypes" | "LabelNames" | "Series") => range,
            (_, "LabelValues") => with(range, "name", "team".into()),
            (_, "SelectSeries") => with(select, "step", 60.into()),
            (_, "SelectMergeSpanProfile") => with(select, "spanSelector", json!(["0000000000000001"])),
            (_, "SelectMergeStacktraces" | "SelectMergeProfile") => select,
            (_, "Diff") => json!({"left": select, "right": select}),
            ("PATCH", "{id}") => json!({"name": "renamed"}),
            _ => json!({}),
        };
        body.to_string()
    }
}

/// The status and the body of every call that only reads.
fn answers(api: &Api, calls: &[Call]) -> BTreeMap<Call, (u16, String)> {
    // The last uses of tokens change with every request.
    let time = Regex::new(r"\d{4}-\d\d-\d\dT[\d:.]+Z").unwrap();
    let answer = |call: &Call| {
        let reply = Reply::from(call.request(api, &BTreeMap::new()));
        let is_clock = call.route == "/api/v1/tokens";
        (call.clone(), (reply.status, if is_clock { time.replace_all(&reply.text(), "").into() } else { reply.text() }))
    };
    calls.iter().filter(|call| call.is_read() && call.route != "/api/v1/events").map(answer).collect()
}

fn sql_answers(server: &SqlServer, token: &str) -> Vec<Vec<String>> {
    let mut client = server.log_in(token);
    let tables =
        client.rows("SELECT table_name FROM information_schema.tables WHERE table_schema = 'public' ORDER BY 1");
    assert!(tables.len() > 10, "{tables:?}");
    let statements = tables.iter().map(|table| format!("SELECT * FROM {table}")).chain([
        format!("SELECT * FROM sessions WHERE id = '{RED_SESSION}'"),
        format!("SELECT * FROM spans WHERE session_id = '{RED_SESSION}'"),
        format!("SELECT * FROM span_stats WHERE session_id IN ('{RED_SESSION}', '{BLUE_SESSION}')"),
        "SELECT count(*) FROM spans JOIN sessions s ON s.id = session_id WHERE project = 'red'".to_owned(),
    ]);
    let sorted_rows = |statement: String| {
        let mut rows = client.rows(&statement);
        rows.sort();
        rows
    };
    statements.map(sorted_rows).collect()
}

/// The projects of all that the feed of new sessions gives from its start, up to a session that is made for the purpose.
fn announced_projects(api: &Api) -> Vec<Value> {
    let last = api.create(json!({}));
    let feed = api.request("GET", "events").header("last-event-id", "0").send().unwrap();
    let data = BufReader::new(feed).lines().filter_map(|line| Some(line.unwrap().strip_prefix("data: ")?.to_owned()));
    let sessions = data.skip(1).map(|data| serde_json::from_str::<Value>(&data).unwrap());
    sessions.take_while(|session| Api::path_of(session) != last).map(|session| session["project"].clone()).collect()
}

#[track_caller]
fn assert_same(before: &BTreeMap<Call, (u16, String)>, after: &BTreeMap<Call, (u16, String)>) {
    for (call, answer) in after {
        assert_eq!(answer, &before[call], "{call:?}");
    }
}

#[test]
fn a_member_of_another_project_finds_and_changes_nothing() {
    on_both_databases(|database| {
        let [red_token, blue_token] = ["red", "blue"].map(|project| database.token_in("ci", "admin", &[project]));
        let server = SqlServer::start(database, &[]);
        let red = server.http.with_token(&red_token);
        let blue = server.http.with_token(&blue_token);
        let calls = calls(&server.http.get("/api/openapi.json"));
        record_sessions(&blue, BLUE_SESSION, "harmless", 1000);
        let alone = answers(&blue, &calls);
        let alone_in_sql = sql_answers(&server, &blue_token);

        let closed = Port::reserve();
        record_sessions(&red, RED_SESSION, SECRET, 7777);
        let ids = add_belongings(&red, &closed);
        assert_same(&alone, &answers(&blue, &calls));
        assert_eq!(sql_answers(&server, &blue_token), alone_in_sql);
        assert_eq!(announced_projects(&blue), ["blue"; 3]);

        // The calls are worth something only if they do find `red`'s data when `red` makes them.
        let own = answers(&red, &calls);
        let blind = own.iter().filter(|(call, answer)| call.is_plain && (answer.0 != 200 || alone[*call] == **answer));
        for (call, answer) in blind.filter(|(call, _)| call.scope.is_some()) {
            assert!(FIND_NOTHING_FOR_RED.contains(&&*call.route), "{call:?}: {answer:?}");
        }
        assert!(sql_answers(&server, &red_token).concat().concat().contains(SECRET));

        for call in calls.iter().filter(|call| call.is_plain) {
            let request = || call.request(&blue, &ids);
            if call.scope.is_some() {
                for chosen in [request().query(&[("project", "red")]), request().header("x-scope-orgid", "red")] {
                    let status = chosen.send().unwrap().status().as_u16();
                    assert!([403, 404].contains(&status), "{call:?}: {status}");
                }
            }
            if call.route != "/api/v1/events" {
                let reply = Reply::from(request());
                assert!(!reply.text().contains(SECRET), "{call:?}: {}", reply.text());
                assert!(reply.status == 404 || !call.names_something(), "{call:?}: {}", reply.text());
            }
        }
        assert_same(&own, &answers(&red, &calls));
    });
}
