//! `tracy-capture` saved the fixtures from programs of ours: `features` and `details` in 0.13.1, `shop-*` in the named
//! release and `lz4-blocks` in 0.10.0. `merged` is two `shop` files joined by `tracy-merge` 0.14.0.
//! The totals that are expected of them are those that `tracy-csvexport` prints.

mod read;
mod write;

use std::collections::BTreeMap;

use itertools::Itertools;
use tracedock_model::{IntervalKind, SiteId};

use crate::testing::{self, Loaded};

fn fixture(name: &str) -> Vec<u8> {
    testing::fixture(&format!("tracy-file/{name}.tracy"))
}

fn load(name: &str) -> Loaded {
    testing::read(fixture(name)).unwrap()
}

/// The count, total time and self time of each name.
fn totals(loaded: &Loaded) -> BTreeMap<&str, (u64, i64, i64)> {
    let stats = loaded.stats().into_iter();
    stats.map(|(name, stats)| (name, (stats.count, stats.durations.total_ns, stats.self_ns))).collect()
}

fn names<'a>(loaded: &'a Loaded, stack: &'a [SiteId]) -> Vec<&'a str> {
    loaded.catalog.frames(stack).map(|site| &*loaded.catalog.site(site).name).collect()
}

/// The name, start and duration of each, in order.
fn intervals(loaded: &Loaded, kind: IntervalKind) -> Vec<(&str, i64, Option<i64>)> {
    let of_kind = loaded.events.intervals.iter().filter(|interval| interval.kind == kind);
    let name = |site| &*loaded.catalog.site(site).name;
    of_kind.map(|found| (name(found.site), found.start_ns, found.duration_ns)).sorted().collect()
}
