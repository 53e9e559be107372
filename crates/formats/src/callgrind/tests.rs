use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use tracedock_model::Site;

use crate::folded;
use crate::testing::{Loaded, fixture, read};

fn estimated(loaded: &Loaded) -> BTreeMap<String, i64> {
    let stacks = read(folded::EXPORT.to_bytes(loaded)).unwrap().folded("samples").into_iter();
    let root = format!("{};", Site::ESTIMATED);
    stacks.map(|(stack, value)| (stack.strip_prefix(&root).unwrap().to_owned(), value)).collect()
}

#[test]
fn valgrind_has_the_figures_of_callgrind_annotate() {
    let loaded = read(fixture("callgrind/sorter.out")).unwrap();
    assert_eq!((loaded.format, loaded.state()), ("callgrind", "complete"));
    let costs = loaded.costs("Ir");
    let of = |name: &str, file: &str| costs[&format!("{name} (/srv/demo/c/{file})")];
    assert_eq!(of("main", "sorter.c"), (1627, 1_308_724));
    assert_eq!((of("step", "sorter.c").0, of("step", "table.c").0), (103_320, 16_000));
    assert_eq!((of("fib", "sorter.c"), of("fib'2", "sorter.c")), ((20, 137_953), (137_933, 137_933)));
    // Its code from a header is an inlined frame.
    assert_eq!((of("checksum", "sorter.c"), of("checksum", "mix.h")), ((28_013, 44_013), (16_000, 16_000)));
}

#[test]
fn addresses_jumps_and_missing_zeros_are_read() {
    let loaded = read(fixture("callgrind/jumps-and-caches.out")).unwrap();
    assert_eq!(loaded.state(), "complete");
    let sums = ["Ir", "Dr", "Dw", "I1mr", "DLmw"].map(|event| loaded.folded(event).values().sum::<i64>());
    assert_eq!(sums, [1_024_140, 324_610, 55_778, 22, 329]);
    // The file gives the calls within this cycle a cost of 990,522, since it counts every level.
    assert_eq!(loaded.costs("Ir")["odd(int)'2 (/srv/demo/c/matrix.cpp)"], (3984, 7978));
    assert_eq!(loaded.costs("calls")["even(int)'2 (/srv/demo/c/matrix.cpp)"], (250, 250));
}

const XDEBUG: &str = "version: 1\ncreator: xdebug 3.2.0 (PHP 8.2.0)\ncmd: /a.php --password=x\npart: 1\npositions: line\n\n\
    events: Time_(10ns) Memory_(bytes)\n\nfl=(1) php:internal\nfn=(1) php::md5\n3 50 64\n\n\
    fl=(2) /a.php\nfn=(2) {main}\n1 20 -8\ncfl=(1)\ncfn=(1)\ncalls=1 0 0\n3 52 64\n\nsummary: 72 400\n\n";

#[test]
fn xdebug_has_units_and_may_append_to_a_file() {
    let loaded = read(format!("\n==== NEW PROFILING FILE ====\n{XDEBUG}").repeat(2)).unwrap();
    assert_eq!(loaded.state(), "complete");
    assert_eq!(loaded.costs("Time_(10ns)")["php::md5 (php:internal)"], (100, 104));
    assert_eq!(loaded.costs("Memory_(bytes)")["{main} (/a.php)"], (-16, 112));
    let units: Vec<_> = loaded.catalog.profile_metrics().map(|(_, metric)| &*metric.unit).collect();
    assert_eq!(units, ["10ns", "bytes", "ns", "count"]);
    assert_eq!(loaded.costs("time")["php::md5 (php:internal)"], (1000, 1040));
    assert_eq!(loaded.about.metadata["program"], "/a.php");
}

#[test]
fn a_file_that_is_cut_or_has_lost_a_line_is_partial() {
    let file = String::from_utf8(fixture("callgrind/sorter.out")).unwrap();
    let line_end = file[..file.len() / 2].rfind('\n').unwrap() + 1;
    let cuts = [
        &file[..line_end],
        &file[..line_end + 2],
        &XDEBUG[..XDEBUG.find("summary").unwrap()],
        "creator: xtree-1\nevents: curB\nfn=f\n1 2\n",
    ];
    for cut in cuts.map(|cut| read(cut).unwrap()) {
        assert_eq!((cut.state(), cut.reported("truncated")), ("partial", 1));
    }
    assert_eq!(read(file.replacen("\n+1 ", "\n# ", 1)).unwrap().reported("unreadable_data"), 1);
    assert_eq!(read(file.trim_end()).unwrap().state(), "complete");
    assert_eq!(read("events: A\nfn=f\n1 2\nfn=(9)\n1 x\n1 2 3\n").unwrap().reported("skipped_line"), 3);
}

#[test]
fn a_header_alone_does_not_make_a_profile() {
    assert!(read("version: 1\nevents: click\n").is_err());
    assert!(
        read("# callgrind format\nversion: 2\nevents: A\nfn=f\n1 2\n").err().unwrap().to_string().contains("version 1")
    );
    assert_eq!(read("# callgrind format\nevents: A\n").unwrap().state(), "empty");
}

/// The file of a run in which each stack of functions had that cost. Like Xdebug's, it has a call for each level.
fn profile_of(stacks: &[(Vec<u8>, i64)]) -> String {
    let mut file = "events: A\n".to_owned();
    for (stack, cost) in stacks {
        for [caller, callee] in stack.array_windows() {
            file += &format!("fn=f{caller}\ncfn=f{callee}\ncalls=1 0\n{callee} {cost}\n");
        }
        file += &format!("fn=f{}\n1 {cost}\n", stack[stack.len() - 1]);
    }
    file
}

#[test]
fn an_estimate_shares_a_cost_among_callers_in_proportion() {
    let loaded = read(profile_of(&[(vec![0, 1, 3, 4], 300), (vec![0, 2, 3, 5], 100), (vec![4], 60)])).unwrap();
    let shares = [("f0;f1;f3;f4", 225), ("f0;f2;f3;f4", 75), ("f0;f1;f3;f5", 75), ("f0;f2;f3;f5", 25), ("f4", 60)];
    assert_eq!(estimated(&loaded), shares.map(|(stack, cost)| (stack.to_owned(), cost)).into());
}

#[test]
fn an_estimate_keeps_the_functions_that_share_a_decorator() {
    // f1 wraps the handlers f2 and f4, and the query f3 that they call.
    let stacks = [(vec![0, 1, 2, 1, 3], 300), (vec![0, 1, 2], 50), (vec![0, 1, 4, 1, 3], 100)];
    let expected = [("f0;f1;f2;f1;f3", 300), ("f0;f1;f2", 50), ("f0;f1;f4;f1;f3", 100)];
    let expected = expected.map(|(stack, cost)| (stack.to_owned(), cost));
    assert_eq!(estimated(&read(profile_of(&stacks)).unwrap()), expected.into());
}

#[test]
fn an_estimate_is_bounded_however_many_stacks_the_calls_allow() {
    // In 40 layers, each of two functions calls both of the next: 2⁴⁰ stacks.
    let stacks = [[0, 0], [0, 1], [1, 0], [1, 1]]
        .map(|sides| ((0..40).map(|layer| 2 * layer + sides[usize::from(layer % 2)]).collect(), 1 << 50));
    let stacks = estimated(&read(profile_of(&stacks)).unwrap());
    assert!(stacks.len() < 100_000, "{}", stacks.len());
    assert_eq!(stacks.values().sum::<i64>(), 1 << 52);
}

proptest! {
    #![proptest_config(tracedock_model::testing::seeded(200))]

    #[test]
    fn costs_are_those_of_the_run_and_estimates_use_only_its_calls(
        mut stacks in prop::collection::vec((prop::collection::vec(0..6u8, 1..6), 1..100_000i64), 1..12),
        has_cycles: bool,
    ) {
        if !has_cycles {
            // A function may still call itself.
            stacks.iter_mut().for_each(|(stack, _)| stack.sort());
        }
        let loaded = read(profile_of(&stacks)).unwrap();
        let estimate = estimated(&loaded);
        let sum = |counts: &dyn Fn(&[u8]) -> bool| stacks.iter().filter(|(it, _)| counts(it)).map(|it| it.1).sum::<i64>();
        for (name, (own, total)) in loaded.costs("A") {
            let function: u8 = name[1..].parse().unwrap();
            prop_assert_eq!(own, sum(&|stack| stack.ends_with(&[function])));
            prop_assert_eq!(own, estimate.iter().filter(|(it, _)| it.ends_with(&name)).map(|it| it.1).sum::<i64>());
            let exact = sum(&|stack| stack.contains(&function));
            let most = if has_cycles { sum(&|_| true) } else { exact };
            prop_assert!((exact..=most).contains(&total));
        }
        let pairs = stacks.iter().flat_map(|(stack, _)| stack.array_windows());
        let calls: BTreeSet<_> = pairs.map(|[caller, callee]| format!("f{caller};f{callee}")).collect();
        for stack in estimate.keys() {
            let frames: Vec<_> = stack.split(';').collect();
            prop_assert!(frames.windows(2).all(|pair| calls.contains(&pair.join(";"))), "{}", stack);
        }
    }
}
