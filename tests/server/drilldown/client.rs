//! Pushes profiles, makes calls in Connect's JSON, and reads the stacks out of the answers.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use prost::encoding::{bytes, int64, string};
use serde_json::{Value, json};

use crate::harness::{Api, Reply};

pub const NOON_MS: i64 = 1_769_860_800_000;
pub const HOUR_MS: i64 = 3_600_000;
pub const CPU: &str = "process_cpu:cpu:nanoseconds:cpu:nanoseconds";
pub const SHOP: &str = r#"{service_name="shop"}"#;

/// A stack like `main main.go 3;load db.go 20`, its nanoseconds, and its labels.
pub type Sample<'a> = (&'a str, i64, &'a [(&'a str, &'a str)]);

fn cpu_profile(time_ms: i64, samples: &[Sample]) -> Vec<u8> {
    let numbers = |fields: &[(u32, i64)]| {
        let mut message = Vec::new();
        fields.iter().for_each(|(field, value)| int64::encode(*field, value, &mut message));
        message
    };
    let mut strings = vec![String::new(), "cpu".to_owned(), "nanoseconds".to_owned()];
    let mut index = |text: &str| {
        strings.push(text.to_owned());
        strings.len() as i64 - 1
    };
    let mut profile = numbers(&[(9, time_ms * 1_000_000), (10, 10_000_000_000)]);
    [1, 11].into_iter().for_each(|field| bytes::encode(field, &numbers(&[(1, 1), (2, 2)]), &mut profile));
    for (stack, value, labels) in samples {
        let mut sample = numbers(&[(2, *value)]);
        for frame in stack.rsplit(';') {
            let mut words = frame.split(' ');
            // The index of a frame's name is also the id of its function and of its location.
            let id = index(words.next().unwrap());
            let file = index(words.next().unwrap_or("main.go"));
            let line = words.next().map_or(0, |line| line.parse().unwrap());
            bytes::encode(5, &numbers(&[(1, id), (2, id), (4, file)]), &mut profile);
            let mut location = numbers(&[(1, id)]);
            bytes::encode(4, &numbers(&[(1, id), (2, line)]), &mut location);
            bytes::encode(4, &location, &mut profile);
            int64::encode(1, &id, &mut sample);
        }
        for (name, value) in *labels {
            bytes::encode(3, &numbers(&[(1, index(name)), (2, index(value))]), &mut sample);
        }
        bytes::encode(2, &sample, &mut profile);
    }
    strings.iter().for_each(|text| string::encode(6, text, &mut profile));
    profile
}

/// Pushes a CPU profile in Connect's JSON.
#[track_caller]
pub fn push(api: &Api, labels: &[(&str, &str)], time_ms: i64, samples: &[Sample]) {
    let labels = labels.iter().chain(&[("__name__", "process_cpu")]);
    let labels: Value = labels.map(|(name, value)| json!({"name": name, "value": value})).collect();
    let samples = json!([{"ID": "1", "rawProfile": STANDARD.encode(cpu_profile(time_ms, samples))}]);
    let request = json!({"series": [{"labels": labels, "samples": samples, "annotations": []}]});
    assert_eq!(Reply::from(api.request("POST", "/push.v1.PusherService/Push").json(&request)).expect(200), json!({}));
}

/// Two profiles of `shop`, a minute apart, and one of `mail`.
pub fn push_services(api: &Api) {
    let shop = [("service_name", "shop"), ("env", "prod")];
    let first: &[Sample] = &[
        ("main main.go 3;load db.go 20", 500, &[("phase", "cold")]),
        ("main main.go 3;load db.go 21;parse json.go 7", 300, &[("phase", "hot")]),
        ("main main.go 4;draw ui.go 9", 200, &[]),
    ];
    push(api, &shop, NOON_MS, first);
    let second: &[Sample] =
        &[("main main.go 5;load db.go 20", 70, &[("phase", "hot")]), ("main main.go 5;load cache.go 2", 4, &[])];
    push(api, &shop, NOON_MS + 60_000, second);
    push(api, &[("service_name", "mail")], NOON_MS + 1000, &[("main;send", 9, &[("phase", "idle")])]);
}

pub fn call(api: &Api, method: &str, request: &Value) -> Reply {
    Reply::from(api.request("POST", &format!("/querier.v1.QuerierService/{method}")).json(request))
}

#[track_caller]
pub fn ask(api: &Api, method: &str, request: Value) -> Value {
    let reply = call(api, method, &request);
    assert_eq!(reply.headers["content-type"], "application/json");
    reply.expect(200)
}

/// A request for an hour of CPU time, with some more fields.
pub fn select(selector: &str, more: Value) -> Value {
    let mut request =
        json!({"profileTypeID": CPU, "labelSelector": selector, "start": NOON_MS, "end": NOON_MS + HOUR_MS});
    request.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    request
}

pub fn get(api: &Api, path: &str, query: &[(&str, &str)]) -> Reply {
    Reply::from(api.request("GET", path).query(query))
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A number, which protobuf's JSON writes as a string and leaves out if it is 0.
pub fn number(value: &Value) -> i64 {
    value.as_str().map_or(value.as_i64().unwrap_or(0), |digits| digits.parse().unwrap())
}

pub type Stacks = BTreeMap<String, i64>;

pub fn stacks<const N: usize>(stacks: [(&str, i64); N]) -> Stacks {
    stacks.map(|(stack, value)| (stack.to_owned(), value)).into()
}

/// The self values of each side by stack. As in Grafana, a node lies where the sums of its sides put it.
pub fn stacks_of_sides<const SIDES: usize>(graph: &Value) -> [Stacks; SIDES] {
    let mut sides = [const { Stacks::new() }; SIDES];
    let mut parents = vec![(0, i64::MAX, String::new())];
    for level in list(&graph["levels"]) {
        let values: Vec<_> = list(level.get("values").unwrap_or(level)).iter().map(number).collect();
        let mut nodes = Vec::new();
        let mut end = 0;
        for node in values.chunks(3 * SIDES + 1) {
            let sum = |field: usize| (0..SIDES).map(|side| node[3 * side + field]).sum::<i64>();
            let start = end + sum(0);
            end = start + sum(1);
            let (_, _, above) = parents.iter().find(|(from, to, _)| *from <= start && end <= *to).unwrap();
            let stack = format!("{above}{}", graph["names"][node[3 * SIDES] as usize].as_str().unwrap());
            for (side, stacks) in sides.iter_mut().enumerate().filter(|(side, _)| node[3 * side + 2] != 0) {
                stacks.insert(stack.strip_prefix("total;").unwrap().to_owned(), node[3 * side + 2]);
            }
            nodes.push((start, end, stack + ";"));
        }
        parents = nodes;
    }
    sides
}

pub fn stacks_of(graph: &Value) -> Stacks {
    let [stacks] = stacks_of_sides(graph);
    stacks
}

/// The stacks of a pprof profile, written as [`Sample`] has them.
pub fn stacks_of_pprof(profile: &Value) -> Stacks {
    let by_id = |table: &str, id: &Value| list(&profile[table]).iter().find(|entry| entry["id"] == *id).unwrap();
    let text = |index: &Value| profile["stringTable"][number(index) as usize].as_str().unwrap();
    let frame = |id: &Value| {
        let line = &by_id("location", id)["line"][0];
        let function = by_id("function", &line["functionId"]);
        format!("{} {} {}", text(&function["name"]), text(&function["filename"]), number(&line["line"]))
    };
    let stack = |sample: &Value| list(&sample["locationId"]).iter().rev().map(frame).collect::<Vec<_>>().join(";");
    list(&profile["sample"]).iter().map(|sample| (stack(sample), number(&sample["value"][0]))).collect()
}
