//! Go's allocation, block and mutex profiles, which count from the start of the process, uploaded and pushed.

use reqwest::blocking::multipart::{Form, Part};
use serde_json::{Value, json};

use crate::across::id;
use crate::agents::push_folded;
use crate::harness::pprof::{ALLOCATIONS, Profile, WAITS};
use crate::harness::pyroscope::Select;
use crate::harness::{Api, Database, Reply, Server, assert_has, column, on_both, on_both_databases};

const NOON: i64 = 1_769_860_800;
const NOON_MS: i64 = NOON * 1000;
const ALLOCATED: &str = "memory:alloc_space:bytes:space:bytes";
const MEMORY: &[(&str, &str)] = &[("__name__", "memory")];

/// A profile in which `load` and `parse` have allocated so much.
fn heap(second: i64, load: i64, parse: i64) -> Profile {
    Profile::new(ALLOCATIONS, NOON + second, &[("main;load", load), ("main;parse", parse)])
}

fn waits(second: i64, function: &str, delay_ns: i64) -> Profile {
    Profile::new(WAITS, NOON + second, &[(&format!("main;{function}"), delay_ns)])
}

fn all_day(profile_type: &str) -> Select {
    Select::new(profile_type, "{}", NOON_MS, NOON_MS + 86_400_000)
}

#[track_caller]
fn grafanas_total(api: &Api, profile_type: &str) -> i64 {
    api.merged_stacks(&all_day(profile_type)).values().sum()
}

/// By seconds after noon, in steps of ten.
#[track_caller]
fn allocation_series(api: &Api, from_second: i64) -> Vec<(i64, i64)> {
    let select = Select { start_ms: NOON_MS + from_second * 1000, ..all_day(ALLOCATED) };
    let points = api.series(&select, 10.0, &[]).remove(0).1;
    points.into_iter().map(|(time_ms, value)| ((time_ms - NOON_MS) / 1000, value)).collect()
}

fn upload(api: &Api, query: &str, profile: &Profile) -> String {
    Api::path_of(&api.send("POST", &format!("uploads?{query}"), profile.encode()).expect(201))
}

fn upload_together(api: &Api, files: &[(&str, Profile)]) -> String {
    let part = |(name, profile): &(&str, Profile)| Part::bytes(profile.encode()).file_name((*name).to_owned());
    let form = files.iter().fold(Form::new(), |form, file| form.part("file", part(file)));
    Api::path_of(&Reply::from(api.request("POST", "uploads").multipart(form)).expect(201))
}

fn ingest(api: &Api, name: &str, profile: &Profile, previous: Option<&Profile>, config: Value) {
    let mut form = Form::new().part("profile", Part::bytes(profile.encode()));
    if let Some(previous) = previous {
        form = form.part("prev_profile", Part::bytes(previous.encode()));
    }
    let request = api.request("POST", "/ingest").query(&[("name", name)]);
    let reply = Reply::from(request.multipart(form.text("sample_type_config", config.to_string())));
    assert_eq!(reply.status, 200, "{}", reply.text());
}

#[test]
fn pushed_totals_become_growth_across_sessions_and_restarts() {
    on_both_databases(|database| {
        let server = Server::start(database, &[]);
        server.push(MEMORY, &heap(0, 100, 10));
        server.push(MEMORY, &heap(10, 150, 10));
        let first = Api::path_of(&server.items("sessions")[0]);
        assert_eq!(server.get(&format!("{first}/top?from_ns=1"))["total"], 50);
        server.finish(&first, 2);
        drop(server);

        let server = Server::start(database, &[]);
        // The second is a repeat and the third was overtaken. Then the process restarts.
        for (second, load, parse) in [(30, 200, 30), (30, 200, 30), (20, 170, 20), (40, 5, 300), (50, 8, 300)] {
            server.push(MEMORY, &heap(second, load, parse));
        }
        assert_eq!(allocation_series(&server, 0), [(0, 110), (10, 50), (30, 70), (40, 305), (50, 3)]);
        let stacks = [("total;main;load".to_owned(), 208), ("total;main;parse".to_owned(), 330)];
        assert_eq!(server.merged_stacks(&all_day(ALLOCATED)), stacks.into());
        let merged = |range: &str| server.get(&format!("flamegraph?metric=alloc_space&{range}"))["total"].take();
        assert_eq!(merged(""), 538);
        assert_eq!(merged(&format!("from={}&to={}", NOON_MS + 5000, NOON_MS + 35_000)), 120);
        assert_eq!(column(&server.items("trend?name=load&metric=alloc_space"), "value"), json!([150, 58]));

        let second = Api::path_of(&server.items("sessions")[0]);
        assert_has(&server.get(&first), json!({"state": "complete", "diagnostics": [{"code": "running_total_start"}]}));
        assert_has(&server.get(&second), json!({"diagnostics": [{"code": "running_total_reset", "count": 1}]}));
        assert_eq!(server.get(&format!("{second}/top?metric=alloc_space_total"))["total"], 308);
        let folded = server.fetch(&format!("{second}/download?format=folded&metric=alloc_space")).text();
        assert_eq!(folded, "main;load 58\nmain;parse 320\n");
    });
}

#[test]
fn two_servers_count_each_byte_once_while_sessions_roll_over() {
    let database = Database::postgres();
    let servers = [(); 2].map(|()| Server::start(&database, &[]));
    std::thread::scope(|scope| {
        for (offset, api) in (1..).zip(servers.iter().chain(&servers).map(|server| Api::clone(server))) {
            let seconds = (offset..=40).step_by(4);
            scope.spawn(move || seconds.for_each(|second| api.push(MEMORY, &heap(second, 100 * second, second))));
        }
        for _ in 0..5 {
            let live = servers[0].items("sessions?state=live");
            live.iter().for_each(|session| drop(servers[0].finish(&Api::path_of(session), 0)));
        }
    });
    assert_eq!(grafanas_total(&servers[1], ALLOCATED), 4040);
}

#[test]
fn the_sender_or_a_duration_says_that_a_profile_covers_a_window() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    for (second, load) in [(0, 100), (10, 150)] {
        let profile = heap(second, load, 0);
        let named = |name, service| [("__name__", name), ("service_name", service)];
        server.push(&[("__name__", "memory"), ("__delta__", "false"), ("service_name", "alloy")], &profile);
        server.push(&named("godeltaprof_memory", "godeltaprof"), &profile);
        server.push(&named("memory", "duration"), &Profile { duration_ns: 10, ..profile.clone() });
        ingest(&server, "sdk", &profile, None, json!({"alloc_space": {"units": "bytes"}}));
        ingest(&server, "cumulative", &profile, None, json!({"alloc_space": {"cumulative": true}}));
        ingest(&server, "runtime", &profile, None, Value::Null);
        ingest(&server, "labelled{__delta__=false}", &profile, None, Value::Null);
        let previous = heap(second - 10, load - 20, 0);
        ingest(&server, "previous", &profile, Some(&previous), json!({"alloc_space": {"cumulative": true}}));
    }
    let series = server.series(&all_day(ALLOCATED), 86_400.0, &["service_name"]);
    let sums: Vec<_> = series.iter().map(|(name, points)| (&**name, points.iter().map(|it| it.1).sum())).collect();
    let expected = [
        ("alloy", 250),
        ("cumulative", 150),
        ("duration", 250),
        ("godeltaprof", 250),
        ("labelled", 250),
        ("previous", 40),
        ("runtime", 150),
        ("sdk", 250i64),
    ];
    assert_eq!(sums, expected);
}

#[test]
fn each_name_is_a_profile_type_of_its_own() {
    on_both(|server| {
        let samples = |value| Profile::new(("samples", "count"), NOON, &[("main", value)]);
        let with_period = |period, profile| Profile { period: Some(period), ..profile };
        server.push(&[("__name__", "process_cpu")], &samples(1));
        server.push(&[("__name__", "fgprof")], &with_period(("wallclock", "nanoseconds"), samples(2)));
        let goroutines = Profile::new(("goroutine", "count"), NOON, &[("main", 3)]);
        server.push(&[("__name__", "goroutines")], &with_period(("goroutine", "count"), goroutines));
        for second in [0, 10] {
            server.push(&[("__name__", "block")], &waits(second, "wait", 4));
            server.push(&[("__name__", "mutex")], &waits(second, "unlock", 5));
        }
        for (suffix, value) in [("alloc_in_new_tlab_bytes", 6), ("exceptions", 7), ("lock_count", 8), ("live", 9)] {
            push_folded(server, &format!("unspecified.{suffix}"), NOON, &format!("main {value}"));
        }
        let expected = [
            ("process_cpu:samples:count:cpu:nanoseconds", 1),
            ("fgprof:samples:count:wallclock:nanoseconds", 2),
            ("goroutines:goroutine:count:goroutine:count", 3),
            ("block:delay:nanoseconds:contentions:count", 4),
            ("mutex:delay:nanoseconds:contentions:count", 5),
            ("memory:alloc_in_new_tlab_bytes:bytes::", 6),
            ("exceptions:samples:count::", 7),
            ("block:contentions:count:contentions:count", 8),
            ("memory:live:count::", 9),
        ];
        let listed = server.profile_types();
        for (id, total) in expected {
            assert!(listed.contains(&id.to_owned()), "{id} is not among {listed:?}");
            assert_eq!(grafanas_total(server, id), total, "{id}");
        }
        assert_eq!(grafanas_total(server, "goroutine:goroutine:count:goroutine:count"), 3);
        assert_eq!(server.items("sessions").len(), 1);
    });
}

#[test]
fn uploaded_totals_of_one_label_set_are_never_added() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    for (pod, second, load) in [("b", 0, 7), ("a", 200, 100), ("a", 210, 150), ("a", 220, 40), ("a", 230, 60)] {
        // Every `tracedock run` has an id of its own, which must not make it another process.
        upload(&server, &format!("name=app&label=pod={pod}&label=run_id={second}"), &heap(second, load, 0));
    }
    assert_eq!(grafanas_total(&server, ALLOCATED), 67);
    assert_eq!(allocation_series(&server, 0), [(0, 7), (200, 100), (210, 50), (220, 40), (230, 20)]);
    assert_eq!(allocation_series(&server, 230), [(230, 20)]);
    assert_eq!(server.get(r#"flamegraph?selector={pod="a"}"#)["total"], 60);
    assert_eq!(server.get("flamegraph")["total"], 67);
}

#[test]
fn a_download_says_whether_it_holds_totals_or_their_growth() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    for (duration_ns, kind) in [(0, "snapshot"), (10, "sum")] {
        let session = upload(&server, "", &Profile { duration_ns, ..waits(0, "sync.(*Mutex).Unlock", 5) });
        let copy = server.upload(server.fetch(&format!("{session}/download?format=pprof")).body);
        for session in [session, copy] {
            assert_has(&server.items(&format!("{session}/metrics"))[0], json!({"name": "mutex_delay", "kind": kind}));
        }
    }
}

#[test]
fn uploaded_block_and_mutex_profiles_stay_apart() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    for (function, delay_ns, metric) in [("sync.(*Mutex).Lock", 4, "block"), ("sync.(*Mutex).Unlock", 5, "mutex")] {
        let session = upload(&server, "name=app", &Profile { duration_ns: 10, ..waits(0, function, delay_ns) });
        let top = server.get(&format!("{session}/top?metric=delay"));
        assert_has(&top, json!({"metric": format!("{metric}_delay"), "total": delay_ns}));
    }
    assert_eq!(grafanas_total(&server, "block:delay:nanoseconds:contentions:count"), 4);
    assert_eq!(grafanas_total(&server, "mutex:delay:nanoseconds:contentions:count"), 5);
    assert_eq!(server.get("flamegraph?metric=block_delay")["total"], 4);
    assert_eq!(server.get("flamegraph?metric=delay")["total"], 5);
}

#[test]
fn totals_that_were_stored_as_sums_are_read_as_totals() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    for (second, load) in [(0, 50), (10, 60)] {
        upload(&server, "name=app", &Profile { duration_ns: 10, ..heap(second, load, 0) });
    }
    assert_eq!(server.get("flamegraph")["total"], 110);
    // With the duration gone, they are what version 0.1 made of profiles that had none.
    database.sql("UPDATE sessions SET record = json_remove(record, '$.totals.duration_ns')");
    assert_has(&server.get("flamegraph"), json!({"kind": "snapshot", "total": 60}));
    assert_eq!(grafanas_total(&server, ALLOCATED), 60);
    assert_eq!(allocation_series(&server, 0), [(0, 50), (10, 10)]);
}

#[test]
fn the_latest_total_counts_whatever_its_file_is_called_and_whenever_it_was_uploaded() {
    on_both(|server| {
        for (second, load) in [(0, 100), (20, 300), (10, 200)] {
            upload(server, &format!("filename=heap-{second}.pb.gz"), &heap(second, load, 0));
        }
        assert_eq!(server.get("flamegraph?metric=alloc_space")["total"], 300);
        assert_eq!(grafanas_total(server, ALLOCATED), 300);
    });
}

#[test]
fn a_clock_that_goes_back_loses_no_growth() {
    on_both(|server| {
        for (second, load) in [(0, 1000), (80_000, 1100), (10, 2100), (20, 3100)] {
            server.push(MEMORY, &heap(second, load, 0));
        }
        server.push(&[("__name__", "memory"), ("host", "other")], &heap(0, 50, 0));
        for metric in ["alloc_space", "alloc_space_total"] {
            assert_eq!(server.get(&format!("flamegraph?metric={metric}"))["total"], 3150);
        }
    });
}

#[test]
fn a_comparison_keeps_to_the_heads_kind_of_profile() {
    on_both(|server| {
        upload(server, "name=app", &waits(0, "runtime.chanrecv1", 100));
        upload(server, "name=app", &waits(1, "sync.(*Mutex).Unlock", 7));
        let head = upload(server, "name=app", &waits(2, "runtime.chanrecv1", 150));
        let answer = server.get(&format!("compare?base={{}}&head={}&metric=delay&name=main", id(&head)));
        assert_has(&answer, json!({"metric": "block_delay", "items": [{"total_change": 0.5}]}));

        let total = upload(server, "name=heap", &heap(0, 5000, 0));
        let window = json!({"metric": "alloc_space", "unit": "bytes", "stack": ["load"], "value": 100});
        let window = server.record(json!({"name": "heap"}), json!({"samples": [window]}));
        let sides = format!("base={}&head={}", id(&total), id(&window));
        server.fetch(&format!("compare?{sides}")).expect_problem(422, "unreadable", "a snapshot of");
    });
}

#[test]
fn a_profile_with_a_negative_value_is_a_difference_and_adds_up() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    for profile in [heap(0, 100, -10), heap(10, 150, -20)] {
        let session = upload(&server, "name=uploaded", &profile);
        assert_has(&server.items(&format!("{session}/metrics"))[0], json!({"name": "alloc_space", "kind": "sum"}));
        server.push(&[("__name__", "memory"), ("service_name", "pushed")], &profile);
    }
    for service in ["uploaded", "pushed"] {
        let graph = server.get(&format!(r#"flamegraph?metric=alloc_space&selector={{service_name="{service}"}}"#));
        assert_has(&graph, json!({"kind": "sum", "total": 220}));
    }
    assert_eq!(allocation_series(&server, 0), [(0, 180), (10, 260)]);
}

#[test]
fn one_upload_adds_the_latest_profile_of_each_process() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let files = [("w", heap(21, 30, 900)), ("x", heap(0, 100, 1)), ("y", heap(1, 10, 700)), ("z", heap(20, 150, 2))];
    let session = upload_together(&server, &files);
    let total = |query: &str| server.get(&format!("{session}/top?{query}"))["total"].take();
    assert_eq!([total(""), total("to_ns=0"), total(r#"sample_selector={profile_file="x"}"#)], [1082, 811, 101]);
    assert_eq!(column(&server.items("trend?name=load&metric=alloc_space"), "value"), json!([180]));
    assert_eq!(grafanas_total(&server, ALLOCATED), 1082);
    assert_eq!(allocation_series(&server, 0), [(10, 811), (30, 271)]);
}

#[test]
fn one_upload_keeps_totals_apart_from_a_window() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let window = Profile { duration_ns: 10, ..heap(10, 7, 0) };
    let session = upload_together(&server, &[("total", heap(0, 100, 0)), ("window", window)]);
    let total = |metric: &str| server.get(&format!("{session}/top?metric={metric}"))["total"].take();
    assert_eq!([total("alloc_space"), total("alloc_space_total")], [7, 100]);
}

#[test]
fn uploaded_totals_and_windows_of_one_label_set_are_never_added() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let window = |second, load| Profile { duration_ns: 10, ..heap(second, load, 0) };
    upload(&server, "name=app", &heap(0, 100, 0));
    for (profile, total) in [(window(10, 7), 7), (window(20, 8), 15), (heap(30, 120, 0), 120)] {
        upload(&server, "name=app", &profile);
        assert_eq!(server.get("flamegraph?metric=alloc_space")["total"], total);
        assert_eq!(grafanas_total(&server, ALLOCATED), total);
        assert_eq!(allocation_series(&server, 0).iter().map(|(_, value)| value).sum::<i64>(), total);
    }
}

#[test]
fn pushed_totals_and_windows_of_one_label_set_are_never_added() {
    let window = |second, load| Profile { duration_ns: 10, ..heap(second, load, 0) };
    let totals_first = [heap(0, 100, 0), window(10, 7), heap(20, 110, 0), window(30, 8)];
    let windows_first = [window(0, 7), heap(10, 100, 0), window(20, 8), heap(30, 110, 0)];
    for (profiles, total, other, other_total) in [(totals_first, 110, "window", 15), (windows_first, 15, "growth", 110)]
    {
        let database = Database::sqlite();
        let server = Server::start(&database, &[]);
        profiles.iter().for_each(|profile| server.push(MEMORY, profile));
        assert_eq!(server.get("flamegraph?metric=alloc_space")["total"], total);
        assert_eq!(grafanas_total(&server, ALLOCATED), total);
        assert_eq!(server.get(&format!("flamegraph?metric=alloc_space_{other}"))["total"], other_total);
        assert!(server.items("sessions")[0]["diagnostics"].to_string().contains("mixed_profiles"));
    }
}
