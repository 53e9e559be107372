//! Go's profiles as the Collector translates them: one scope, with a profile for each sample type.

use serde_json::{Value, json};

use super::PROFILES;
use crate::connections::start;
use crate::harness::pyroscope::Select;
use crate::harness::{Api, Reply};

const NOON_NS: i64 = 1_769_860_800_000_000_000;
const STRINGS: &str = ",samples,count,cpu,nanoseconds,inuse_space,alloc_space,bytes,delay,sync.Unlock,runtime.chanrecv";
const UNLOCK: u8 = 1;
const RECEIVE: u8 = 2;

fn index(text: &str) -> usize {
    STRINGS.split(',').position(|known| known == text).unwrap()
}

fn profile(name: &str, unit: &str, second: i64, stack: u8, value: i64) -> Value {
    json!({
        "sampleType": {"typeStrindex": index(name), "unitStrindex": index(unit)},
        "periodType": {"typeStrindex": index("cpu"), "unitStrindex": index("nanoseconds")},
        "period": 10,
        "timeUnixNano": NOON_NS + second * 1_000_000_000,
        "samples": [{"stackIndex": stack, "values": [value]}],
    })
}

/// Sends them as those of a process that has no service name.
fn send(api: &Api, process_id: u32, profiles: &[Value]) {
    let resource = json!({"attributes": [{"key": "process.pid", "value": {"intValue": process_id}}]});
    let dictionary = json!({
        "stringTable": Vec::from_iter(STRINGS.split(',')),
        "functionTable": [{}, {"nameStrindex": index("sync.Unlock")}, {"nameStrindex": index("runtime.chanrecv")}],
        "locationTable": [{}, {"lines": [{"functionIndex": 1}]}, {"lines": [{"functionIndex": 2}]}],
        "stackTable": [{}, {"locationIndices": [1]}, {"locationIndices": [2]}],
    });
    let resources = json!([{"resource": resource, "scopeProfiles": [{"profiles": profiles}]}]);
    let request = json!({"dictionary": dictionary, "resourceProfiles": resources});
    assert_eq!(Reply::from(api.request("POST", PROFILES).json(&request)).expect(200), json!({}));
}

fn total(api: &Api, profile_type: &str) -> i64 {
    let noon_ms = NOON_NS / 1_000_000;
    api.merged_stacks(&Select::new(profile_type, "", noon_ms, noon_ms + 10_000)).values().sum()
}

#[test]
fn cpu_time_that_comes_beside_its_count_is_counted_once() {
    let (server, _database) = start(&[]);
    send(&server, 1, &[profile("samples", "count", 0, UNLOCK, 100), profile("cpu", "nanoseconds", 0, UNLOCK, 1000)]);
    assert_eq!(total(&server, "process_cpu:cpu:nanoseconds:cpu:nanoseconds"), 1000);
    assert_eq!(total(&server, "process_cpu:samples:count:cpu:nanoseconds"), 100);
}

#[test]
fn each_process_has_its_own_heap_and_running_totals() {
    let (server, _database) = start(&[]);
    for (second, growth) in [(0, 0), (1, 0), (2, 20)] {
        for (process_id, value) in [(1, 1000 + growth), (2, 7)] {
            let profiles = [
                profile("inuse_space", "bytes", second, UNLOCK, value),
                profile("alloc_space", "bytes", second, UNLOCK, value),
                profile("delay", "nanoseconds", second, UNLOCK, value),
                profile("delay", "nanoseconds", second, RECEIVE, 2 * value),
            ];
            send(&server, process_id, &profiles);
        }
    }
    assert_eq!(total(&server, "memory:inuse_space:bytes:space:bytes"), 1027);
    assert_eq!(total(&server, "memory:alloc_space:bytes:space:bytes"), 1027);
    assert_eq!(total(&server, "mutex:delay:nanoseconds:contentions:count"), 1027);
    assert_eq!(total(&server, "block:delay:nanoseconds:contentions:count"), 2054);
}

#[test]
fn allocations_with_a_duration_or_with_times_add_up() {
    let (server, _database) = start(&[]);
    for second in 0..2 {
        let mut window = profile("alloc_space", "bytes", second, UNLOCK, 1000);
        let mut events = profile("alloc_space", "bytes", second, UNLOCK, 7);
        window["durationNano"] = json!(5);
        events["samples"][0]["timestampsUnixNano"] = json!([NOON_NS + second]);
        send(&server, 1, &[window, events]);
    }
    assert_eq!(total(&server, "memory:alloc_space:bytes:space:bytes"), 2014);
}
