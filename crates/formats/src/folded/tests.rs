use tracedock_model::Metric;
use tracedock_model::limits::Limits;

use crate::testing::{fixture, read, read_run, read_within, recorded};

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
    let text = "# a comment 3\r\nmain;worker 12 30\r\n\r\nmain;worker 12 12 \r\n[a];{b}\t5000000000\r\nc 3.0\r\nd -4";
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
fn a_log_or_a_table_with_numbers_is_not_taken_for_stacks() {
    for text in [
        "starting\nlistening on port 8080\nworkers 4\n",
        "ExecutionOrder, GlobalWorkSize, ALU\n1, , \n2, {64; 2; 1}, 7.25\n3, {64; 2; 1}, 7.5\n",
        "Nightly run\nOrder; Size; ALU\n2; 64; 7,25\n3; 64; 7,5\n",
    ] {
        assert!(read(text).is_err(), "{text}");
    }
}

#[test]
fn a_stack_that_is_too_deep_ends_the_reading() {
    let loaded = read_within(Limits { max_depth: 2, ..Limits::default() }, "a;b 1\na;b;c 1\n").unwrap();
    assert_eq!((loaded.state(), loaded.counts().samples), ("partial", 1));
}

#[test]
fn fractions_keep_their_proportions_under_a_name_of_their_own() {
    for text in ["a 2\nb 0.4\nb 0.4\n", "a 2\nb 0,4\nb 4e-1\n"] {
        let weights = read(text).unwrap().folded("samples_millionths");
        assert_eq!((weights["a"], weights["b"]), (2_000_000, 800_000), "{text}");
    }
    assert_eq!(read("a 0.0000004\n").unwrap().folded("samples_trillionths")["a"], 400_000);

    let run = read_run(&[("whole", b"a 2\n"), ("fraction", b"a 0.5\n")]).unwrap();
    assert_eq!(run.folded("samples_millionths")["a"], 2_500_000);
}

#[test]
fn a_count_is_multiplied_before_it_is_rounded() {
    let loaded = recorded(|recorder| {
        let metric = recorder.metric(&Metric::sum("cpu", "ns"));
        super::FoldedLines::new(recorder, metric).with_multiplier(10_000_000).record(b"a 0.4");
    });
    assert_eq!(loaded.folded("cpu")["a"], 4_000_000);
}

#[test]
fn counts_that_had_to_be_rounded_or_guessed_cost_a_warning() {
    let large = read("a 90000000000000.5\n").unwrap();
    assert_eq!((large.folded("samples")["a"], large.reported("rounded_counts")), (90_000_000_000_001, 1));
    let grouped = read("a 1,234\n").unwrap();
    assert_eq!((grouped.folded("samples")["a"], grouped.reported("ambiguous_number")), (1234, 1));
    assert_eq!(read("a 1\nb 1e30\n").unwrap().state(), "partial");
}

#[test]
fn two_counts_on_every_line_are_refused_and_numbered_names_are_not() {
    let refusal = read("run;read 5 8\nrun 0 2\n").err().unwrap().to_string();
    assert!(refusal.contains("differential") && refusal.contains("compare"), "{refusal}");
    assert_eq!(stacks("run;worker 1 8\nrun;worker 2 3\n"), ["run;worker 1=8", "run;worker 2=3"]);
    assert_eq!(stacks("run;phase 1; 8\nrun;step 2; 3\n"), ["run;phase 1=8", "run;step 2=3"]);
}

#[test]
fn leaves_that_all_end_in_a_number_are_names_where_the_file_shows_it() {
    assert_eq!(stacks("run;phase 1 8\nrun;phase 1;step 2 3\n"), ["run;phase 1=8", "run;phase 1;step 2=3"]);
    assert_eq!(stacks("run;phase 1 8\nrun;phase 2;step 2 3\n"), ["run;phase 1=8", "run;phase 2;step 2=3"]);
    assert_eq!(stacks("run;phase 1\t8\nrun;step 2\t3\n"), ["run;phase 1=8", "run;step 2=3"]);
    assert_eq!(stacks("run;frame 007 8\nrun;step 2 3\n"), ["run;frame 007=8", "run;step 2=3"]);
    assert_eq!(stacks("run;phase 1; 8\nrun;step 2 3\n"), ["run;phase 1=8", "run;step 2=3"]);
    for ambiguous in ["run;phase 1 8\nrun;step 2 3\n", "worker 1;phase 1 8\nworker 1;worker 2 3\n"] {
        let refusal = read(ambiguous).err().unwrap().to_string();
        assert!(refusal.contains("\"phase 1 8\"") && refusal.contains("name ends in a number"), "{refusal}");
    }
}

#[test]
fn a_semicolon_between_brackets_is_part_of_a_name() {
    for frames in [
        &["main", "sum::<[[f32; 4]; 4]>", "add"][..],
        &["main([Ljava/lang/String;)V_[j]", "get(Ljava/lang/Object;I)Z_[j]"],
        &["f() [with T = int; U = char; V = long]", "g"],
        &["cut(int, [cha", "operator[]", "operator()"],
        &["a)", "b]", "c"],
    ] {
        assert_eq!(super::split_frames(&frames.join(";")), frames);
    }
}

#[test]
fn a_garbled_name_costs_nothing_else_and_a_hole_is_a_loss() {
    let garbled = read(b"a;b 1\na;\0\x01\xfe 2\na;c 4\n").unwrap();
    assert_eq!((garbled.state(), garbled.folded("samples").values().sum::<i64>()), ("complete", 7));
    let holed = read(format!("a;b 1\na;{}c 2\na;c 4\n", "\0".repeat(512))).unwrap();
    assert_eq!((holed.state(), holed.folded("samples").values().sum::<i64>()), ("partial", 5));
}
