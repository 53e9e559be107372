use std::io::Cursor;

use serde_json::{Value, json};
use tracedock_model::limits::Limits;

use crate::Original;
use crate::testing::{Loaded, fixture, read, read_from, read_run, read_within};

/// From Scalene 2.4.0.
fn profile() -> String {
    std::io::read_to_string(flate2::read::GzDecoder::new(&fixture("scalene/memory.json.gz")[..])).unwrap()
}

fn page(profile: &str) -> String {
    let script = "x".repeat(300_000);
    format!(
        "\n<!DOCTYPE html><title>Scalene</title><script>{script}</script>\n<script>\n  const profile = {profile}\n\
         const keys = {{ openai: \"secret\" }}</script>"
    )
}

/// A profile of two seconds with one file, `C:\My App\a.py`.
fn with_lines(lines: Value, more: Value) -> Loaded {
    let mut profile = json!({"elapsed_time_sec": 2, "files": {r"C:\My App\a.py": {"lines": lines}}});
    profile.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    read(profile.to_string()).unwrap()
}

fn sums(loaded: &Loaded, metric: &str) -> Value {
    json!(loaded.folded(metric))
}

/// What is kept in place of a readable file.
fn kept_of(text: String) -> Option<String> {
    match read_from(Cursor::new(text), None, Limits::default()).unwrap().1 {
        Original::AsSent => Some("all".to_owned()),
        Original::Replaced { file, .. } => Some(std::fs::read_to_string(file.path()).unwrap()),
        Original::Withheld => None,
    }
}

#[test]
fn shares_of_lines_become_times_and_bytes_of_their_functions() {
    let loaded = read(profile()).unwrap();
    assert_eq!((loaded.format, loaded.state()), ("scalene", "complete"));
    let python_ns = json!({"<module>": 30_597_820, "grow": 0, "odd": 137_115_609, "spin": 34_938_577});
    assert_eq!(sums(&loaded, "cpu_python"), python_ns);
    assert_eq!((loaded.folded("cpu_native")["grow"], loaded.folded("cpu_system")["grow"]), (108_172_024, 284_316_778));
    assert_eq!(loaded.folded("time")["grow"], 108_172_024 + 284_316_778);
    assert_eq!(sums(&loaded, "alloc_bytes"), json!({"grow": 330_077_594}));
    assert_eq!(loaded.about.started_at_unix_ns, 1_798_175_391_499_710_800);
    assert_eq!(loaded.events.duration_ns, Some(1_153_823_376));
}

#[test]
fn peaks_and_leaks_are_kept_with_their_line() {
    let loaded = read(profile()).unwrap();
    let (_, site) = loaded.catalog.sites().find(|(_, site)| site.line == 17).unwrap();
    let attributes = site.attributes.to_map();
    assert_eq!(attributes["n_peak_mb"], 10.582035064697266);
    assert_eq!(attributes["leak_likelihood"], 0.9565217391304348);
    assert_eq!(loaded.about.metadata["leaks"][0]["line"], 17);
    assert_eq!(loaded.about.metadata["max_footprint_mb"], 314.7865238189697);
    let last = loaded.events.points.last().unwrap();
    assert_eq!((loaded.events.points.len(), last.time_ns, last.value), (30, Some(850_457_780), 330_077_594.0));
}

#[test]
fn each_table_of_stacks_has_metrics_of_its_own() {
    let loaded = read(profile()).unwrap();
    let counts =
        json!({"<module>": 34, "<module>;grow": 17, "<module>;spin": 4, "<module>;spin;spin.<locals>.odd": 16});
    assert_eq!(sums(&loaded, "stack_samples"), counts);
    assert_eq!(loaded.folded("stack_time")["<module>;spin"], 74_425_337);
    assert_eq!(loaded.folded("native_stack_samples").values().sum::<i64>(), 72);
    assert_eq!(sums(&loaded, "stack_alloc_bytes"), json!({"<module>;grow": 330_077_594}));
}

#[test]
fn the_source_comes_back_as_it_was_written() {
    let loaded = read(profile()).unwrap();
    let source = &loaded.events.sources[0];
    assert_eq!((&*source.file, source.text.lines().count()), ("/srv/demo/prof/work.py", 23));
    assert_eq!(source.text.lines().nth(11), Some("        total += odd(i) if i > 3 else 0  # <b> & </script>"));
}

#[test]
fn stacks_of_every_version_are_read() {
    let file = r"C:\My App\a.py";
    let frozen = "<frozen importlib._bootstrap>";
    let lines = json!([{"lineno": 1, "line": "def f(): pass\n", "n_cpu_percent_python": 100}]);
    let stacks = json!([
        [[[frozen, 5], [file, 1]], 1],
        [[[file, "f", 1]], [2, 0.25, 0.25, 0.5]],
        [[format!("{file} f:1;")], {"count": 4, "cpu_samples": 0.25}],
    ]);
    let loaded = with_lines(lines.clone(), json!({"stacks": stacks}));
    assert_eq!(sums(&loaded, "stack_samples"), json!({"[<frozen importlib._bootstrap>];f": 1, "f": 6}));
    assert_eq!(sums(&loaded, "stack_time"), json!({"f": 1_500_000_000}));
    assert_eq!(loaded.catalog.sites().map(|(_, site)| &*site.file).collect::<Vec<_>>(), [file, frozen]);

    let ruined = with_lines(lines, json!({"stacks": [[[[file, 1]], {"count": 4, "cpu_samples": 0.02}]]}));
    assert_eq!((sums(&ruined, "stack_time"), ruined.reported("no_stack_times")), (json!({}), 1));
}

#[test]
fn strings_and_brackets_do_not_end_a_function() {
    let source = [
        ("class A:", "<module>"),
        ("    async def run(", "run"),
        ("    ):  # (", "run"),
        ("        text = '''", "run"),
        ("def quoted(): \\'''", "run"),
        ("''' + \\", "run"),
        ("'('", "run"),
        ("# comment", "run"),
        ("        return text", "run"),
        ("    default = 1", "<module>"),
    ];
    let lines =
        (1..).zip(source).map(|(number, (text, _))| json!({"lineno": number, "line": text, "n_sys_percent": 1}));
    let loaded = with_lines(lines.collect(), json!({}));
    assert_eq!(loaded.catalog.sites().map(|(_, site)| &*site.name).collect::<Vec<_>>(), source.map(|(_, name)| name));
}

#[test]
fn a_file_with_only_its_active_lines_keeps_their_places() {
    let lines = json!([
        {"lineno": 3, "line": "  work()\r\n", "n_cpu_percent_c": 50, "n_gpu_percent": 40, "n_copy_mb_s": 1.5},
        {"lineno": 5, "line": "main()", "n_cpu_percent_c": 25},
    ]);
    let files = json!({"[12]": {"lines": lines, "functions": [{"lineno": 1, "line": "main"}]}});
    let loaded = with_lines(json!([]), json!({"files": files, "gpu_device": "GPU"}));
    assert_eq!(sums(&loaded, "cpu_native"), json!({"main": 1_000_000_000, "<module>": 500_000_000}));
    assert_eq!((loaded.folded("gpu_time")["main"], loaded.folded("copy_bytes")["main"]), (400_000_000, 3 << 20));
    assert_eq!(loaded.events.sources[0].text, "\n\n  work()\n\nmain()\n");
    // Before there was a `gpu_device`, the percentage was not of the line's time.
    assert_eq!(sums(&with_lines(lines, json!({})), "gpu_time"), json!({}));
}

#[test]
fn too_short_a_run_is_empty_and_says_why() {
    for text in ["{}\n".to_owned(), page("{}")] {
        let loaded = read(text).unwrap();
        assert_eq!(loaded.state(), "empty");
        assert!(loaded.diagnostics[0].message.contains("did not run for long enough"));
    }
}

#[test]
fn a_cut_profile_keeps_its_whole_lines() {
    let text = profile();
    let loaded = read(&text[..text.find("def grow").unwrap()]).unwrap();
    assert_eq!(loaded.state(), "partial");
    assert_eq!(sums(&loaded, "cpu_python"), json!({"odd": 137_115_609, "spin": 34_938_577}));
    assert!(read(&text[..500]).err().unwrap().to_string().contains("cut short at byte 500"));
}

#[test]
fn of_a_page_only_the_profile_is_kept() {
    let text = profile();
    assert_eq!(read(page(&text)).unwrap().events.samples, read(&text).unwrap().events.samples);
    assert_eq!(kept_of(page(&text)).as_deref(), Some(text.trim()));
    assert_eq!(kept_of(page(&text[..text.find("def grow").unwrap()])), None);
    assert_eq!(kept_of(text).as_deref(), Some("all"));
}

#[test]
fn a_page_with_no_profile_is_refused_with_the_remedy() {
    for text in [page(""), "<html><pre>a.py: % of time = 100.00% out of 1s.</pre>".to_owned()] {
        assert!(read(text).err().unwrap().to_string().contains("send the JSON file"));
    }
}

#[test]
fn a_profile_is_counted_once_however_often_it_comes() {
    let text = profile();
    let once = sums(&read(&text).unwrap(), "time");
    let with_page = read_run(&[("a.json", text.as_bytes()), ("a.html", page(&text).as_bytes())]).unwrap();
    assert_eq!((with_page.state(), sums(&with_page, "time")), ("complete", once.clone()));
    let printed = format!("result: 7\n{{\"elapsed_time_sec\": 0.5, \"files\": {{}}}}\nresult: 8\n{text}done\n");
    assert_eq!(sums(&read(printed).unwrap(), "time"), once);
}

#[test]
fn metadata_counts_as_the_readers_memory() {
    let leaks: serde_json::Map<_, _> = (1..=1000).map(|line| (line.to_string(), json!({}))).collect();
    for (key, value) in [("args", json!(vec![json!({"a": 0}); 1000])), ("files", json!({"a.py": {"leaks": leaks}}))] {
        let text = json!({"alloc_samples": 0, "elapsed_time_sec": 1, key: value}).to_string();
        let within = |max_reader_memory| read_within(Limits { max_reader_memory, ..Limits::default() }, &text);
        assert!(within(100_000).err().unwrap().to_string().contains("--max-reader-memory"), "{key}");
        assert!(within(10_000_000).is_ok(), "{key}");
    }
}
