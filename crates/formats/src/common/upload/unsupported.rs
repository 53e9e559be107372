//! Files that are not read. A known format is refused by name, with a way to get a file that is read.

use std::sync::LazyLock;

use regex::RegexSet;

use crate::Head;
use crate::common::json;

const UNPACK: &str = "unpack it, or pack it with gzip, zstd, zip or tar";

/// How a file starts, what it is, and what to do.
const SIGNATURES: &[(&[u8], &str, &str)] = &[
    (b"PERFILE2", "a perf.data recording", "upload the output of `perf script -i perf.data`"),
    (b"2ELIFREP", "a perf.data recording", "upload the output of `perf script -i perf.data`"),
    (b"FLR\0", "a Java Flight Recorder recording", "convert it with async-profiler's `jfrconv -o collapsed`"),
    (b"NVIDIA Tegra Profiler Report", "an Nsight Systems report", "record with a profiler that writes Chrome JSON"),
    (b"NVR\0", "an Nsight Compute report", "open it in Nsight Compute"),
    (b"Nettrace", "a .NET trace", "convert it with `dotnet-trace convert --format Chromium`"),
    (b"gmon\x01", "a gprof profile", "open it with `gprof`, which needs the program as well"),
    (b"memray\0", "a Memray capture", "open it with `memray`"),
    (b"\x17\x08\x44tracing", "a trace-cmd recording", "open it with `trace-cmd report`"),
    (b"\x7fELF", "a program or a core dump", "upload the file that its profiler wrote"),
    (b"\xfd7zXZ\0", "compressed with xz", UNPACK),
    (b"\x04\x22\x4d\x18", "compressed with LZ4", UNPACK),
    (b"7z\xbc\xaf\x27\x1c", "a 7z archive", UNPACK),
    (b"Rar!\x1a\x07", "a RAR archive", UNPACK),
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
    (wide_letters * 3 > start.len().max(8)).then(|| refuse("UTF-16 with no byte order mark", "save it as UTF-8"))
}

/// Describes text that a reader would take for its own format and misread. It is checked before any reader is asked.
pub fn describe_lookalike(head: &Head) -> Option<String> {
    let mut lines = crate::common::input::text::non_empty_lines(head.bytes).take(20);
    let is_callgrind =
        lines.any(|line| line.starts_with(b"# callgrind format") || line.starts_with(b"creator: callgrind"));
    is_callgrind.then(|| refuse("a Callgrind profile", "open it with `callgrind_annotate` or KCachegrind"))
}

/// Describes a file that no reader recognised, if its format is a known one.
pub fn describe(head: &Head) -> Option<String> {
    if let Some((_, what, advice)) = SIGNATURES.iter().find(|(signature, ..)| head.bytes.starts_with(signature)) {
        return Some(refuse(what, advice));
    }
    let start = &head.bytes[..head.bytes.len().min(1024)];
    let keys = json::top_level_keys(head);
    let has = |key: &str| keys.iter().any(|known| known == key);
    let (what, advice) = match start {
        [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', b'Y', ..] => ("compressed with bzip2", UNPACK),
        [0x80, 4 | 5, 0x95, ..] | [0x80, 2..=5, b'c' | b'}' | b']' | b'(', ..] => {
            ("a Python pickle", "loading one can run any code, so record again in another format")
        }
        // A marshalled dictionary whose first key is a tuple of three: file, line and function.
        [b'{' | 0xfb, b')' | 0xa9 | b'(' | 0xa8, 3, ..] => {
            ("a cProfile (pstats) file", "convert it to folded stacks with `flameprof --format=log`")
        }
        [b'g', b'o', b' ', b'1', b'.', _, _, b' ', b't', b'r', b'a', b'c', b'e', 0, ..] => {
            ("a Go execution trace", "take a profile from it with `go tool trace -pprof=sched`")
        }
        // ETL has no signature, but its header names the time zone by this library's resources.
        _ if memchr::memmem::find(start, b"t\0z\0r\0e\0s\0.\0d\0l\0l\0").is_some() => {
            ("a Windows event trace (ETL)", "export it from PerfView as speedscope JSON")
        }
        _ if has("head") && (has("timestamps") || has("startTime")) => {
            ("a V8 CPU profile in the old nested layout", "open it in speedscope and export it from there")
        }
        _ if has("head") && memchr::memmem::find(start, b"\"selfSize\"").is_some() => {
            ("a V8 heap profile", "open it in speedscope and export it from there")
        }
        _ if has("snapshot") => ("a V8 heap snapshot", "open it in the Memory panel of Chrome's developer tools"),
        _ if has("meta") && (has("libs") || has("threads")) => {
            ("a Firefox Profiler or samply profile", "open it at profiler.firefox.com")
        }
        _ => return None,
    };
    Some(refuse(what, advice))
}

fn refuse(what: &str, advice: &str) -> String {
    format!("the file is {what}, which is not read here; {advice}")
}

#[cfg(test)]
mod tests {
    use crate::testing::read;

    #[test]
    fn known_formats_are_refused_by_name() {
        let files: [(&[u8], &str); 9] = [
            (b"PERFILE2h\0\0\0\0\0\0\0", "perf script -i perf.data"),
            (b"FLR\0\0\x02\0\x01", "Java Flight Recorder"),
            (b"\x80\x04\x95\n\0\0\0\0\0\0\0}\x94\x8c\x01a\x94K\x01s.", "pickle"),
            (b"\xfb\xa9\x03\xfa\x01~\xe9\0\0\0\0", "pstats"),
            (b"\xfd7zXZ\0\0\x04", "xz"),
            (b"BZh91AY&SY\x19\x93", "bzip2"),
            (b"version: 1\ncreator: callgrind-3.19.0\npid: 7\n", "Callgrind"),
            (br#"{"head": {"functionName": "(root)", "children": []}, "timestamps": []}"#, "old nested layout"),
            (br#"{"meta": {"version": 24}, "libs": [], "threads": []}"#, "Firefox"),
        ];
        for (bytes, name) in files {
            let refusal = read(bytes).err().unwrap().to_string();
            assert!(refusal.contains(name), "{refusal}");
        }
    }
}
