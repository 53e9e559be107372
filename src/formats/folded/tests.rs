use crate::formats::testing::{fixture, read, read_within};
use crate::limits::Limits;

fn stacks(text: impl AsRef<[u8]>) -> Vec<String> {
    read(text).unwrap().folded("samples").iter().map(|(stack, count)| format!("{stack}={count}")).collect()
}

#[test]
fn py_spy_output_adds_up_to_the_samples_that_it_reported() {
    let loaded = read(fixture("folded/py-spy.txt")).unwrap();
    assert_eq!((loaded.format, loaded.state(), loaded.diagnostics.len()), ("folded", "complete", 0));
    let stacks = loaded.folded("samples");
    assert_eq!(stacks.values().sum::<i64>(), 49);
    assert_eq!((stacks[""], stacks["<module> (app.py:6);main (app.py:5);größe (app.py:2)"]), (2, 14));
}

#[test]
fn the_count_follows_the_last_space() {
    let text = "# a comment 3\r\nmain;worker 12 30\r\n\r\nmain;worker 12 12 \r\n[a];{b}\t5000000000\r\nc 2.5\r\nd -4";
    assert_eq!(stacks(text), ["[a];{b}=5000000000", "c=3", "d=-4", "main;worker 12=42"]);
}

#[test]
fn a_lone_carriage_return_ends_a_line() {
    assert_eq!(stacks("a;b 1\ra;c 2\r"), ["a;b=1", "a;c=2"]);
}

#[test]
fn a_title_and_bad_bytes_cost_warnings() {
    let loaded = read(b"Profile of the night's run\nmain;caf\xe9 3\n").unwrap();
    assert_eq!(loaded.folded("samples")["main;caf\u{fffd}"], 3);
    assert_eq!((loaded.state(), loaded.reported("skipped_line"), loaded.reported("invalid_text")), ("complete", 1, 1));
}

#[test]
fn a_log_with_numbers_is_not_taken_for_stacks() {
    assert!(read("starting\nlistening on port 8080\nworkers 4\n").is_err());
}

#[test]
fn a_stack_that_is_too_deep_ends_the_reading() {
    let loaded = read_within(Limits { max_depth: 2, ..Limits::default() }, "a;b 1\na;b;c 1\n").unwrap();
    assert_eq!((loaded.state(), loaded.counts().samples), ("partial", 1));
}
