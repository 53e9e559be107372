use proptest::prelude::*;

use super::*;

fn limit(text: &str) -> (f64, Unit) {
    let Quantity { value, unit } = Budget::parse(text).unwrap().limit;
    (value, unit)
}

#[test]
fn a_name_may_hold_brackets_operators_and_the_comment_sign() {
    for name in ["Frame", "operator<(a const&, b)", "fib (app.py:12)", "main.(*T).run", "Order#save", "f() > g", "a)b"]
    {
        let budget = Budget::parse(&format!("  P99.9( {name} )<=16ms  # a frame (60 Hz) < 17ms")).unwrap();
        assert_eq!((&*budget.name, budget.stat, budget.operator), (name, Stat::Percentile(99.9), Operator::AtMost));
        assert_eq!(budget.text, format!("P99.9( {name} )<=16ms"));
    }
    assert_eq!(Budget::parse(r#"count("a) < 5 # z") < 500"#).unwrap().name, "a) < 5 # z");
    let budget = Budget::parse(r#"self("main.parse"){metric="cpu", file="a.go"} < 20%"#).unwrap();
    assert_eq!((&*budget.name, budget.choices.metric.unwrap()), ("main.parse", "cpu".to_owned()));
}

#[test]
fn numbers_and_units_are_read_as_people_write_them() {
    for time in
        ["16.6ms", "16,6 ms", "16.6 MS", "16600µs", "16 600 μs", "16_600us", "0.0166s", "16,600,000ns", "1.66e1ms"]
    {
        assert_eq!(limit(&format!("max(a) < {time}")), (16_600_000.0, Unit::Nanoseconds), "{time}");
    }
    for count in ["4000", "4,000", "4.000", "4'000", "4e3"] {
        assert_eq!(limit(&format!("count(a) < {count}")), (4000.0, Unit::None), "{count}");
    }
    assert_eq!(limit("max(a) < 0.5 GiB"), (536_870_912.0, Unit::Bytes));
    assert_eq!(limit("max(a) < 2kb"), (2000.0, Unit::Bytes));
    assert_eq!(limit("max(a) < 7 bytes"), (7.0, Unit::Bytes));
    assert_eq!(limit("max(a) < 2min"), (120e9, Unit::Nanoseconds));
    assert_eq!(limit("min(a) > -0,125"), (-0.125, Unit::None));
    assert_eq!(limit("self(a) < 12.5 %"), (12.5, Unit::Percent));
}

#[test]
fn an_error_says_where_and_why() {
    for (text, column, why) in [
        ("Frame < 16ms", 7, "a name in brackets"),
        ("p999(Frame) < 16ms", 1, "no statistic"),
        ("p99(Frame < 16ms", 17, "closing bracket"),
        ("p99() < 16ms", 5, "empty"),
        ("p99(Främe) = 16ms", 12, "<, <=, > or >="),
        ("p99(f(x)) < fast", 13, "one number"),
        ("p99(Frame) < 16 parsecs # (slow)", 14, "no unit"),
        ("p99(Frame) < 16m", 14, "no unit"),
        ("p99(Frame) < 1,500ms", 14, "write 1500 or 1.500"),
        ("p99(Frame) < 1ms 5us", 14, "one number"),
        ("p99(Frame) < 16 7ms", 14, "one number"),
        ("p99(Frame) < 16ms, count(draw) < 4000", 14, "one number"),
        ("p99(Frame) < 16 fps # was p99(Frame) < 20ms", 14, "no unit"),
        ("count(draw) < 4ms", 15, "no unit"),
        ("self(f){host=\"a\"} < 1s", 8, "kind, metric and file"),
    ] {
        let error = Budget::parse(text).unwrap_err().to_string();
        assert!(error.starts_with(&format!("column {column} ")) && error.contains(why), "{error}");
    }
}

#[test]
fn a_file_may_have_comments_any_line_ends_and_any_unicode_encoding() {
    let text = "\u{feff}# Frames\r\n\r\np99(Frame) < 16ms # 60 Hz\r  \t\rcount(dräw) ≤ 4000\n";
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        let texts: Vec<_> = Budget::read_all(bytes).unwrap().into_iter().map(|budget| budget.text).collect();
        assert_eq!(texts, ["p99(Frame) < 16ms", "count(dräw) ≤ 4000"]);
    }
    assert_eq!(Budget::read_all(&b"max(a) < 1s # Gr\xf6\xdfe"[..]).unwrap()[0].text, "max(a) < 1s");
    let error = |text: &str| Budget::read_all(text.as_bytes()).unwrap_err().to_string();
    assert!(error("# one\r\n\r\nmax(a) 3").starts_with("line 3, column 8"));
    assert!(error("# nothing\n").contains("no budget"));
    assert!(Budget::read_all(io::repeat(b'\n')).unwrap_err().to_string().contains("is over"));
}

proptest! {
    #![proptest_config(tracedock_model::testing::seeded(2000))]

    #[test]
    fn what_parses_has_a_text_that_parses_alike(line in r#" ?(p9|self|é)?[(\u{a0}][a()#{}<"é ]{0,6}\)?(\{file="."\})? ?[<≥]?[-0-9,. ]{0,6}(µs|İb|%)?(#.)?"#) {
        if let Ok(budget) = Budget::parse(&line) {
            prop_assert_eq!(Budget::parse(&budget.text).unwrap(), budget);
        }
    }
}
