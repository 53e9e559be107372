//! The expected figures are those of the JDK's `jfr print`.

use std::io::Read;

use tracedock_model::limits::Limits;

use super::cursor::{Cursor, Source, Text};
use super::names::{class_name, file_label};
use crate::testing::{Loaded, fixture, read, read_within};

/// OpenJDK 17. Its first chunk has 66 of its 127 execution samples.
const TWO_CHUNKS: &str = "mill-two-chunks";
const JDK_25: &str = "jdk25-virtual-threads";
/// Grafana's build of async-profiler 4.5.
const ASYNC_PROFILER: &str = "java-sdk";

fn recording(name: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(&fixture(&format!("jfr/{name}.jfr.gz"))[..]).read_to_end(&mut bytes).unwrap();
    bytes
}

/// A recording of one chunk, as if it had been made a minute later.
fn later(name: &str) -> Vec<u8> {
    let mut bytes = recording(name);
    let start_unix_ns = header_field(&bytes, 32) + 60_000_000_000;
    bytes[32..40].copy_from_slice(&start_unix_ns.to_be_bytes());
    bytes
}

fn total(loaded: &Loaded, metric: &str) -> i64 {
    loaded.folded(metric).values().sum()
}

fn total_where(loaded: &Loaded, metric: &str, test: impl Fn(&str) -> bool) -> i64 {
    loaded.folded(metric).iter().filter(|(stack, _)| test(stack)).map(|(_, value)| value).sum()
}

/// The size (8), the last checkpoint (16), the metadata (24) or the start (32) in the first chunk's header.
fn header_field(bytes: &[u8], offset: usize) -> usize {
    u64::from_be_bytes(bytes[offset..offset + 8].try_into().unwrap()) as usize
}

#[test]
fn each_chunk_is_read_with_its_own_constants() {
    let loaded = read(recording(TWO_CHUNKS)).unwrap();
    assert_eq!((loaded.format, loaded.state()), ("jfr", "complete"));
    let totals = ["samples", "alloc_space", "delay", "contentions", "wait_time"].map(|metric| total(&loaded, metric));
    assert_eq!(totals, [127, 828_233_816, 221_097_641, 31, 939_203_687]);
    for (function, own) in [("größe", 50), ("grind", 36), ("polish", 33)] {
        assert_eq!(
            total_where(&loaded, "samples", |stack| stack.ends_with(&format!(";demo.mill.Mill.{function}"))),
            own
        );
    }
    assert!(loaded.events.samples.iter().all(|sample| sample.track.is_some() && sample.time_ns.is_some()));
    let pauses: Vec<_> = loaded.events.spans.iter().filter_map(|span| span.duration_ns).collect();
    assert_eq!((pauses.len(), pauses.iter().sum()), (27, 22_973_381));
}

#[test]
fn cpu_time_samples_virtual_threads_and_truncated_stacks() {
    let loaded = read(recording(JDK_25)).unwrap();
    assert_eq!(["samples", "cpu", "pinned_time"].map(|metric| total(&loaded, metric)), [45, 280_000_000, 40_102_009]);
    assert_eq!(total_where(&loaded, "samples", |stack| stack.starts_with("[truncated];Fibers.descend;")), 6);
    assert_eq!((loaded.state(), loaded.reported("stack_shortened")), ("complete", 10));
    let mut tracks: Vec<_> = loaded.catalog.tracks().map(|(_, track)| &*track.name).collect();
    tracks.sort_unstable();
    assert_eq!(tracks, ["GC pauses", "main", "virtual threads"]);

    // The pause and its collection are one span.
    let [pause] = &loaded.events.spans[..] else { panic!("{:?}", loaded.events.spans) };
    assert_eq!(pause.duration_ns, Some(29_289_218));
    let attributes = pause.detail.as_ref().unwrap().attributes.as_json();
    assert_eq!(attributes, r#"{"gc_id":0,"collector":"G1Full","cause":"System.gc()"}"#);
}

#[test]
fn async_profilers_samples_are_weighted_by_its_intervals() {
    let loaded = read(recording(ASYNC_PROFILER)).unwrap();
    let expected = [
        ("samples", 100),
        ("cpu", 100 * 10_000_000),
        ("wall_samples", 2609),
        ("wall", 2609 * 20_000_000),
        ("alloc_space", 94_371_840),
        ("live_objects", 53),
        ("live_space", 3_331_920),
        ("delay", 427_814_404),
        ("park_time", 52_624_442),
    ];
    assert_eq!(expected.map(|(metric, _)| (metric, total(&loaded, metric))), expected);
    assert_eq!((loaded.state(), &loaded.about.metadata["event"]), ("complete", &"itimer".into()));
    let stacks = loaded.folded("wall");
    assert!(stacks.keys().any(|stack| stack.starts_with("java.lang.Thread.run;Shop$$Lambda.run;")), "{stacks:?}");
    assert!(stacks.keys().any(|stack| stack.contains(";java.lang.Thread.sleep;JVM_Sleep;")), "{stacks:?}");
    let has_labels = |json| loaded.events.samples.iter().any(|sample| sample.labels.as_json() == json);
    assert!(has_labels(r#"{"class":"byte[]"}"#) && has_labels(r#"{"state":"sleeping"}"#));
}

#[test]
fn recordings_that_were_joined_keep_their_own_settings() {
    let loaded = read([recording(ASYNC_PROFILER), recording(TWO_CHUNKS), later(ASYNC_PROFILER)].concat()).unwrap();
    assert_eq!((loaded.state(), total(&loaded, "samples"), total(&loaded, "cpu")), ("complete", 327, 2_000_000_000));
}

#[test]
fn dumps_of_one_recording_count_its_chunks_once() {
    let last = recording(TWO_CHUNKS);
    let earlier = &last[..header_field(&last, 8)];
    let loaded = crate::testing::read_run(&[("a.jfr", earlier), ("b.jfr", &last)]).unwrap();
    assert_eq!((loaded.state(), total(&loaded, "samples"), loaded.reported("repeated_profile")), ("complete", 127, 1));
}

#[test]
fn what_a_thread_allocated_before_the_recording_is_not_given_to_a_function() {
    let loaded = read(recording("started-late")).unwrap();
    assert!(loaded.folded("alloc_space")["[before the recording]"] > 1_000_000_000);
    assert!(total_where(&loaded, "alloc_space", |stack| stack.contains("Late.")) < 50_000_000);
    assert!(loaded.about.metadata["period"]["value"].as_i64().unwrap() > 100_000);
}

#[test]
fn a_cut_file_keeps_its_whole_chunks_and_what_it_can_of_the_last() {
    let whole = recording(TWO_CHUNKS);
    let first_chunk = header_field(&whole, 8);
    let in_header = read(&whole[..first_chunk + 30]).unwrap();
    assert_eq!((in_header.state(), total(&in_header, "samples")), ("partial", 66));
    let at_the_end = read(&whole[..whole.len() - 1]).unwrap();
    assert_eq!((at_the_end.state(), at_the_end.reported("truncated")), ("partial", 1));
    assert!(total(&at_the_end, "samples") > 66);

    let error = read(&whole[..2000]).err().unwrap().to_string();
    assert!(error.contains("chunk at byte 0") && error.contains("before the metadata"), "{error}");
}

#[test]
fn samples_whose_stacks_were_never_written_still_count() {
    // This is what async-profiler leaves when it is killed.
    let mut killed = recording(ASYNC_PROFILER);
    killed.truncate(header_field(&killed, 16));
    killed[8..32].copy_from_slice(&[(1_u64 << 30).to_be_bytes(), [0; 8], [0; 8]].concat());
    let loaded = read(&killed).unwrap();
    assert_eq!((loaded.state(), loaded.folded("samples")), ("partial", [("[unknown]".to_owned(), 100)].into()));
    assert!(loaded.diagnostics.first_loss().unwrap().message.contains("never finished"));

    let with_next_run = read([killed, recording(TWO_CHUNKS)].concat()).unwrap();
    assert_eq!(total(&with_next_run, "samples"), 227);
}

#[test]
fn reading_resumes_at_the_constants_after_damage() {
    let mut bytes = recording(ASYNC_PROFILER);
    let constants = header_field(&bytes, 16);
    bytes[constants - 2000..constants - 1000].fill(0);
    let loaded = read(bytes).unwrap();
    assert_eq!((loaded.state(), loaded.reported("missing_frames")), ("partial", 0));
    assert!(loaded.diagnostics.first_loss().unwrap().message.contains(&format!("to {constants} are damaged")));
    assert!(loaded.counts().samples > 800);
}

#[test]
fn the_format_of_oracles_jdk_8_is_refused_by_its_version() {
    assert!(read(b"FLR\0\0\0\0\x09 and so on").err().unwrap().to_string().contains("JFR version 0.9"));
}

#[test]
fn limits_stop_the_reader() {
    let refusal = |limits| read_within(limits, recording(JDK_25)).err().unwrap().to_string();
    assert!(refusal(Limits { max_reader_memory: 256 << 10, ..Limits::default() }).contains("max-reader-memory"));
    let shallow = read_within(Limits { max_depth: 30, ..Limits::default() }, recording(JDK_25)).unwrap();
    assert!(shallow.diagnostics.first_loss().unwrap().message.contains("max-depth"));
}

#[test]
fn a_type_that_holds_itself_or_nothing_loses_only_its_events() {
    for fields in [&[1, 5, 1, 2, 4, 0][..], &[0]] {
        let mut metadata = vec![0, 0, 0, 0, 0, 10];
        for text in ["root", "metadata", "class", "id", "7", "field", "name", "jdk.ExecutionSample", "8", ""] {
            metadata.extend([3, text.len() as u8].into_iter().chain(text.bytes()));
        }
        // The tree has the class 7 with `fields`, and the event 8 with one field of that class.
        metadata.extend([&[0, 0, 1, 1, 0, 2, 2, 1, 3, 4], fields, &[2, 2, 3, 8, 6, 7, 1, 5, 1, 2, 4, 0]].concat());
        metadata[0] = metadata.len() as u8;
        let mut file = [&recording(JDK_25)[..68], &metadata, &[3, 8, 0]].concat();
        let size = file.len() as u64;
        file[8..16].copy_from_slice(&size.to_be_bytes());
        let loaded = read([file, later(JDK_25)].concat()).unwrap();
        assert!(loaded.diagnostics.first_loss().unwrap().message.starts_with("the jdk.ExecutionSample at byte"));
        assert_eq!(total(&loaded, "samples"), 45);
    }
}

#[test]
fn text_is_read_in_each_encoding() {
    let encodings: [(&[u8], &str); 3] = [
        (b"\x03\x08\xc3\xa9\xed\xa0\xbd\xed\xba\x80", "é🚀"),
        (b"\x04\x03\xe9\x01\xbd\xb0\x03\x80\xbd\x03", "é🚀"),
        (b"\x05\x01\xe9", "é"),
    ];
    for (bytes, expected) in encodings {
        let text = Cursor::new(Source::Memory(bytes), bytes.len() as u64).text(100).unwrap();
        assert!(matches!(text, Text::Inline(text) if text == expected), "{bytes:?}");
    }
}

#[test]
fn generated_classes_are_named_alike_in_every_run() {
    let names = [
        ("demo/Shop$$Lambda$12/1831932724", "demo.Shop$$Lambda"),
        ("demo/Shop$$Lambda$86+0x00007f5e1c0b2a40.1287712235", "demo.Shop$$Lambda"),
        ("demo/Shop$$Lambda.0x00007ffa600c4da0", "demo.Shop$$Lambda"),
        ("java/lang/invoke/LambdaForm$MH+0x0000000800c01000/94264799", "java.lang.invoke.LambdaForm$MH"),
        ("jdk/internal/reflect/GeneratedMethodAccessor31", "jdk.internal.reflect.GeneratedMethodAccessor"),
        ("jdk/proxy2/$Proxy114", "jdk.proxy.$Proxy"),
        ("demo/Cart$$EnhancerBySpringCGLIB$$3fa9c1", "demo.Cart$$EnhancerBySpringCGLIB"),
        ("jdk/jfr/internal/handlers/EventHandler1386_1798791156403-21919", "jdk.jfr.internal.handlers.EventHandler"),
        ("demo/v2/Sha256$1", "demo.v2.Sha256$1"),
        ("[[I", "int[][]"),
        ("[Ljava/lang/String;", "java.lang.String[]"),
        ("I", "I"),
    ];
    assert_eq!(names.map(|(symbol, _)| class_name(symbol)), names.map(|(_, name)| name));
    assert_eq!(["demo.Shop$Cart$1", "jdk.$Proxy", "Main"].map(file_label), ["demo/Shop", "jdk/$Proxy", "Main"]);
}
