//! A real Go service is scraped, and the figures are those of `go tool pprof`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::json;

use crate::go;
use crate::harness::commands::{User, with_user};
use crate::harness::pyroscope::Select;
use crate::harness::{Api, Proxy, assert_has, path, wait_for};
use crate::programs::{Background, isolated};

/// A profile type, the profile that has it, and the function of the service whose share is compared.
type Figure = (&'static str, &'static str, &'static str);

const TOTALS: [Figure; 6] = [
    ("memory:alloc_space:bytes:space:bytes", "heap", "main.allocate"),
    ("memory:alloc_objects:count:space:bytes", "heap", "main.allocate"),
    ("block:delay:nanoseconds:contentions:count", "block", "main.contend"),
    ("block:contentions:count:contentions:count", "block", "main.contend"),
    ("mutex:delay:nanoseconds:contentions:count", "mutex", "main.contend"),
    ("mutex:contentions:count:contentions:count", "mutex", "main.contend"),
];
const GAUGES: [Figure; 2] = [
    ("memory:inuse_space:bytes:space:bytes", "heap", "main.allocate"),
    ("goroutine:goroutine:count:goroutine:count", "goroutine", "main.park"),
];
const CPU: Figure = ("process_cpu:cpu:nanoseconds:cpu:nanoseconds", "profile", "main.spin");

struct Service {
    address: String,
    _process: Background,
}

impl Service {
    fn start(user: &User) -> Self {
        let mut command = isolated(user.path("service"));
        let mut process = Background(command.current_dir(user.path("")).stdout(Stdio::piped()).spawn().unwrap());
        let address = BufReader::new(process.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { address, _process: process }
    }

    fn work(&self, amount: u32) {
        assert_eq!(Api::new(&format!("http://{}", self.address)).fetch(&format!("/work?amount={amount}")).status, 200);
    }

    fn figure(&self, user: &User, figure: Figure) -> i64 {
        by_pprof(user, &format!("http://{}/debug/pprof/{}", self.address, figure.1), figure)
    }
}

/// The function's cumulative value in the profiles at `source`.
fn by_pprof(user: &User, source: &str, (profile_type, _, function): Figure) -> i64 {
    let parts: Vec<_> = profile_type.split(':').collect();
    let command =
        format!("./go tool pprof -top -nodefraction=0 -sample_index={} -unit={} {source}", parts[1], parts[2]);
    let table = go::shell(user, &command);
    let row = table.lines().find(|row| row.ends_with(function)).unwrap_or_else(|| panic!("{table}"));
    row.split_whitespace().nth(3).unwrap().trim_end_matches(char::is_alphabetic).parse().unwrap()
}

#[track_caller]
fn wait_for_figure(server: &Api, (profile_type, _, function): Figure, expected: i64) {
    assert!(expected > 0, "{profile_type}");
    wait_for(&format!("{profile_type} to be {expected}"), || {
        let now_ms = jiff::Timestamp::now().as_millisecond();
        let select = Select::new(profile_type, r#"{service_name="shop"}"#, now_ms - 3_600_000, now_ms + 1000);
        let stacks = server.merged_stacks(&select).into_iter();
        let of_function = stacks.filter(|(stack, _)| stack.split(';').any(|frame| frame == function));
        (of_function.map(|(_, value)| value).sum::<i64>() == expected).then_some(())
    });
}

/// Waits until the CPU profile that is running has ended, and compares with all that the service has served.
fn compare_cpu(server: &Api, user: &User) {
    let served = || glob::glob(user.path("*.pprof").to_str().unwrap()).unwrap().count();
    let before = served();
    wait_for("more CPU profiles", || (served() > before + 1).then_some(()));
    wait_for_figure(server, CPU, by_pprof(user, "*.pprof", CPU));
}

#[test]
fn a_scraped_go_service_agrees_with_pprof_across_a_restart() {
    with_user(|server, user| {
        go::install(user);
        user.write("service.go", std::fs::read(path("tests/outside/scrape/service.go")).unwrap());
        go::shell(user, "./go build service.go");

        let service = Service::start(user);
        service.work(20);
        let before_scraping = TOTALS.map(|figure| service.figure(user, figure));
        // The proxy keeps the target's port while the service restarts.
        let proxy = Proxy::start(&[service.address.clone()]);
        user.run(0, &["targets", "add", &format!("http://{}", proxy.address), "--name", "shop", "--interval", "1s"]);
        wait_for("every profile", || {
            let target = server.items("scrape/targets").remove(0);
            let statuses = target["profile_status"].as_object().unwrap();
            statuses.values().all(|status| status["last_success_at"].is_string()).then_some(())
        });

        service.work(7);
        let mut grown = Vec::new();
        for (figure, before) in TOTALS.into_iter().zip(before_scraping) {
            let growth = service.figure(user, figure) - before;
            wait_for_figure(server, figure, growth);
            grown.push(growth);
        }
        for figure in GAUGES {
            wait_for_figure(server, figure, service.figure(user, figure));
        }
        compare_cpu(server, user);

        let restarted = Service::start(user);
        proxy.route_to(&[restarted.address.clone()]);
        drop(service);
        wait_for("a CPU profile of the new process", || {
            let goroutines = Api::new(&format!("http://{}", restarted.address)).fetch("/debug/pprof/goroutine?debug=1");
            goroutines.text().contains("profileWriter").then_some(())
        });
        restarted.work(5);
        for (figure, growth) in TOTALS.into_iter().zip(grown) {
            wait_for_figure(server, figure, growth + restarted.figure(user, figure));
        }
        for figure in GAUGES {
            wait_for_figure(server, figure, restarted.figure(user, figure));
        }
        compare_cpu(server, user);

        let [session] = server.items("sessions").try_into().unwrap();
        assert_has(&session, json!({"name": "shop", "state": "live"}));
    });
}
