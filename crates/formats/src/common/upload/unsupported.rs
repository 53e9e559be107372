//! Files that are not read. A known format is refused by name, with a way to get a file that is read.

use std::sync::LazyLock;

use regex::RegexSet;
use regex::bytes::Regex;

use crate::Head;
use crate::common::input::text;
use crate::common::json;

/// A format that is known and not read.
#[derive(Clone, Copy)]
pub struct Known {
    what: &'static str,
    advice: &'static str,
    pub purpose: Purpose,
}

#[derive(Clone, Copy)]
pub enum Purpose {
    /// It is what a profiler recorded.
    Recording,
    /// It shows a recording, which is usually in another file.
    Report,
    /// Programs write it for other reasons too.
    Other,
}

impl Known {
    pub fn refusal(self) -> String {
        format!("the file is {}, which is not read here; {}", self.what, self.advice)
    }
}

const fn recording(what: &'static str, advice: &'static str) -> Known {
    Known { what, advice, purpose: Purpose::Recording }
}

const fn report(what: &'static str, advice: &'static str) -> Known {
    Known { what, advice, purpose: Purpose::Report }
}

const fn other(what: &'static str, advice: &'static str) -> Known {
    Known { what, advice, purpose: Purpose::Other }
}

const UNPACK: &str = "unpack it, or pack it with gzip, zstd, zip or tar";
const SEND_SOURCE: &str = "upload the profile that it was made from";
const SEND_OUTPUT: &str = "upload the file that its profiler wrote";

/// The formats that are known by how they start.
const SIGNATURES: &[(&[u8], Known)] = &[
    (
        b"NVIDIA Tegra Profiler Report",
        recording("an Nsight Systems report", "record with a profiler that writes Chrome JSON"),
    ),
    (b"NVR\0", recording("an Nsight Compute report", "open it in Nsight Compute")),
    (b"Nettrace", recording("a .NET trace (nettrace)", "convert it with `dotnet-trace convert --format Chromium`")),
    (b"\x14\0\0\0!FastSerialization.1", recording("a .NET heap dump (gcdump)", "open it with `dotnet-gcdump report`")),
    (
        b"JAVA PROFILE 1.0",
        recording(
            "a Java heap dump (hprof)",
            "open it in Eclipse MAT, or record allocations with -XX:StartFlightRecording",
        ),
    ),
    (b"gmon\x01", recording("a gprof profile", "open it with `gprof`, which needs the program as well")),
    (b"\x17\x08\x44tracing", recording("a trace-cmd recording", "open it with `trace-cmd report`")),
    (b"v8-version,", recording("a V8 log, as from `node --prof`", "record with `node --cpu-prof`")),
    (
        b"\xdc\xdfJSLB",
        recording(
            "a Firefox Profiler profile in its binary form",
            "open it at profiler.firefox.com and upload the JSON that it downloads",
        ),
    ),
    (b"\x7fELF", other("a program or a core dump", SEND_OUTPUT)),
    (b"MDMP", other("a crash dump (minidump)", SEND_OUTPUT)),
    (b"\x89PNG\r\n", other("a PNG image", SEND_SOURCE)),
    (b"\xff\xd8\xff", other("a JPEG image", SEND_SOURCE)),
    (b"GIF8", other("a GIF image", SEND_SOURCE)),
    (b"%PDF-", other("a PDF document", SEND_SOURCE)),
    (b"\xfd7zXZ\0", other("compressed with xz", UNPACK)),
    (b"\x04\x22\x4d\x18", other("compressed with LZ4", UNPACK)),
    (b"7z\xbc\xaf\x27\x1c", other("a 7z archive", UNPACK)),
    (b"Rar!\x1a\x07", other("a RAR archive", UNPACK)),
];

/// Whether the name is that of a document, a log or a source file, such as are found beside results. Leaving out such a
/// file is no loss. Any other unreadable file may be a result, since many results end in `.txt` or `.log`.
pub fn is_side_file(name: &str) -> bool {
    static NAMES: LazyLock<RegexSet> = LazyLock::new(|| {
        let patterns = [
            r"(?i-u)(^|[/\\])(readme|notes?|licen[cs]e|changelog|stdout|stderr|build|console)(\.txt|\.log)?$",
            // rocprof's own input and side files.
            r"(^|[/\\.])(input|sysinfo|hsa_handles)\.txt$",
            r"\.(md|rst|svg|toml|ya?ml|sh|py|js|go|rs|c|cc|cpp|h|gitignore|gitkeep)$",
        ];
        RegexSet::new(patterns).expect("the expressions are valid")
    });
    NAMES.is_match(name)
}

/// The `NAME` in `NAME.1234`, which is how `strace -ff -o NAME` names the file of each task.
pub fn stem_of_task_file(name: &str) -> Option<&str> {
    name.rsplit_once('.').filter(|(_, task)| task.parse::<u32>().is_ok()).map(|(stem, _)| stem)
}

/// Describes a file that is empty or all zeros. A killed profiler leaves the first, and a machine that stops before the
/// file is on disk leaves the second.
pub fn describe_blank(head: &Head) -> Option<String> {
    if head.is_whole && head.bytes.trim_ascii().is_empty() {
        return Some("the file is empty".to_owned());
    }
    let is_zeroed = !head.bytes.is_empty() && head.bytes.iter().all(|&byte| byte == 0);
    is_zeroed.then(|| format!("the file is zeroed: its first {} bytes are all 0", head.bytes.len()))
}

/// Describes UTF-16 that has no byte order mark. It is checked even if the sender named a format, since a text reader
/// would misread it without noticing.
pub fn describe_unmarked_utf16(head: &Head) -> Option<String> {
    let start = &head.bytes[..head.bytes.len().min(1024)];
    let wide_letters = start.windows(2).filter(|pair| matches!(pair, [b' '..=b'~', 0])).count();
    (wide_letters * 3 > start.len().max(8))
        .then(|| other("UTF-16 with no byte order mark", "save it as UTF-8").refusal())
}

/// Names text that a reader might take for its own format and misread. It is checked before any reader is asked.
pub fn lookalike(head: &Head) -> Option<Known> {
    static HEAPTRACK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)\Av [0-9a-f]{5,6} [0-9a-f]\n[xXI] ").expect("the expression is valid"));
    if HEAPTRACK.is_match(head.bytes) {
        let advice = "convert it to folded stacks with `heaptrack_print -f FILE -F heap.folded`";
        return Some(recording("a heaptrack recording", advice));
    }
    // Massif's file starts as Cachegrind's does.
    let mut lines = text::non_empty_lines(head.bytes).take(5);
    let is_massif = head.bytes.starts_with(b"desc: ") && lines.any(|line| line.starts_with(b"time_unit: "));
    let advice = "open it with `ms_print`, or record with --xtree-memory=full, which also writes a Callgrind file";
    is_massif.then_some(recording("a Massif heap profile", advice))
}

/// Names a file that no reader recognised, if its format is a known one.
pub fn known(head: &Head) -> Option<Known> {
    if let Some((_, known)) = SIGNATURES.iter().find(|(signature, _)| head.bytes.starts_with(signature)) {
        return Some(*known);
    }
    let start = &head.bytes[..head.bytes.len().min(1024)];
    let keys = json::top_level_keys(head);
    let has = |key: &str| keys.iter().any(|known| known == key);
    Some(match start {
        [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', b'Y', ..] => other("compressed with bzip2", UNPACK),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => other("a WebP image", SEND_SOURCE),
        [0x80, 4 | 5, 0x95, ..] | [0x80, 2..=5, b'c' | b'}' | b']' | b'(', ..] => {
            other("a Python pickle", "loading one can run any code, so record again in another format")
        }
        // The version has one or two digits.
        _ if start.starts_with(b"go 1.") && contains(&start[..start.len().min(16)], " trace\0") => recording(
            "a Go execution trace",
            "take a profile from it with `go tool trace -pprof=sched FILE > sched.pprof`, or record with -cpuprofile",
        ),
        // ETL has no signature, but its header names the time zone by this library's resources.
        _ if contains(start, "t\0z\0r\0e\0s\0.\0d\0l\0l\0") => {
            recording("a Windows event trace (ETL)", "export it from PerfView as speedscope JSON")
        }
        _ if has("head") && (has("timestamps") || has("startTime")) => {
            recording("a V8 CPU profile in the old nested layout", "open it in speedscope and export it from there")
        }
        _ if has("snapshot") && contains(start, "\"node_fields\"") => recording(
            "a V8 heap snapshot",
            "open it in the Memory panel of Chrome's developer tools, or record with `node --heap-prof`",
        ),
        _ if has("dhatFileVersion") => recording("a DHAT heap profile", "open it in Valgrind's dh_view.html"),
        _ if start.trim_ascii_start().starts_with(b"<") => return markup(start, head.bytes),
        _ => return None,
    })
}

fn markup(start: &[u8], head: &[u8]) -> Option<Known> {
    let start = start.to_ascii_lowercase();
    if contains(&start, "<html") || contains(&start, "<!doctype html") {
        return Some(other("a web page", SEND_SOURCE));
    }
    // Inferno, with which py-spy draws, and flamegraph.pl both write this comment. py-spy's title is its command.
    let is_flame_graph = contains(&start, "flame graph stack visualization");
    contains(&start, "<svg").then(|| match (is_flame_graph, contains(head, "py-spy record")) {
        (true, true) => recording("py-spy's flame graph (SVG)", "record with `py-spy record --format speedscope`"),
        (true, false) => {
            report("a flame graph (SVG)", "upload the folded stacks or the profile that it was drawn from")
        }
        (false, _) => other("an SVG image", SEND_SOURCE),
    })
}

fn contains(bytes: &[u8], text: &str) -> bool {
    memchr::memmem::find(bytes, text.as_bytes()).is_some()
}

#[cfg(test)]
mod tests {
    use crate::testing::read;

    #[test]
    fn known_formats_are_refused_by_name() {
        let files: &[(&[u8], &str)] = &[
            (b"PERFILE2h\0\0\0\0\0\0\0", "perf script -i perf.data"),
            (b"memray\0\r\0\0\0", "Memray is installed, run `tracedock push"),
            (b"\x04\x22\x4d\x18@@\xc0\xb0\xa4\0\0\xf9\x05memray\0\r\0\0\0", "a Memray capture"),
            (b"\x04\x22\x4d\x18@@\xc0\xb0\xa4\0\0\xf9\x05main;a 1", "LZ4"),
            (b"\x80\x04\x95\n\0\0\0\0\0\0\0}\x94\x8c\x01a\x94K\x01s.", "pickle"),
            (b"\xfd7zXZ\0\0\x04", "xz"),
            (b"\xdc\xdfJSLB\x01\0\x01\0\0\0", "open it at profiler.firefox.com"),
            (b"BZh91AY&SY\x19\x93", "bzip2"),
            (b"go 1.26 trace\0\0\0\x01", "a Go execution trace"),
            (b"JAVA PROFILE 1.0.2\0\0\0\0\x08", "hprof"),
            (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "a PNG image"),
            (b"v 10400 3\nX ./app 1\nI 1000 5000\n", "heaptrack_print"),
            (b"desc: (none)\ncmd: ./app\ntime_unit: i\n", "Massif"),
            (br#"{"head": {"functionName": "(root)", "children": []}, "timestamps": []}"#, "old nested layout"),
            (br#"{"snapshot":{"meta":{"node_fields":["type"]}}}"#, "a V8 heap snapshot"),
            (
                b"<?xml?><svg><!--Flame graph stack visualization.--><text>py-spy record -- a</text>",
                "--format speedscope",
            ),
            (b"<svg><!-- Flame graph stack visualization. -->", "a flame graph"),
            (b"<svg></svg>", "an SVG image"),
            (b"<!DOCTYPE html><svg></svg>", "a web page"),
        ];
        for (bytes, name) in files {
            let refusal = read(bytes).err().unwrap().to_string();
            assert!(refusal.contains(name), "{refusal}");
        }
    }
}
