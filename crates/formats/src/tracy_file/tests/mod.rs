//! `tracy-capture` saved the fixtures from programs of ours: `features` and `details` in 0.13.1, `shop-*` in the named
//! release and `lz4-blocks` in 0.10.0. `merged` is two `shop` files joined by `tracy-merge` 0.14.0.
//! The totals that are expected of them are those that `tracy-csvexport` prints.

mod read;
mod write;

use std::collections::BTreeMap;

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
    let mut totals = BTreeMap::<_, (u64, i64, i64)>::new();
    for span in loaded.events.spans.iter().filter(|span| !span.open) {
        let (count, total_ns, self_ns) = totals.entry(&*loaded.catalog.site(span.site).name).or_default();
        *count += 1;
        *total_ns += span.duration_ns.unwrap_or(0);
        *self_ns += span.self_ns.unwrap_or(0);
    }
    totals
}

fn names<'a>(loaded: &'a Loaded, stack: &'a [SiteId]) -> Vec<&'a str> {
    loaded.catalog.frames(stack).map(|site| &*loaded.catalog.site(site).name).collect()
}

/// The name, start and duration of each, in order.
fn intervals(loaded: &Loaded, kind: IntervalKind) -> Vec<(&str, i64, Option<i64>)> {
    let of_kind = loaded.events.intervals.iter().filter(|interval| interval.kind == kind);
    let name = |site| &*loaded.catalog.site(site).name;
    let mut found: Vec<_> = of_kind.map(|found| (name(found.site), found.start_ns, found.duration_ns)).collect();
    found.sort();
    found
}
