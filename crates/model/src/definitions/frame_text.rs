//! The file and line that some profilers write into the name of a stack frame.

/// A frame's text, taken apart. Two frames with the same `name` and `file` are in the same function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameText<'a> {
    pub name: &'a str,
    pub file: &'a str,
    /// From 1; 0 is unknown.
    pub line: u32,
}

impl<'a> FrameText<'a> {
    /// Takes apart a frame in one of these forms, and gives `None` for any other text.
    ///
    /// | Form | Written by |
    /// |---|---|
    /// | `name (file:line)`, `name (file)` | py-spy, VizTracer |
    /// | `file:line - name` | Pyroscope's Python and Ruby agents |
    /// | `name - file:line` | rbspy |
    /// | `file:name:line` | Austin |
    pub fn split(text: &'a str) -> Option<Self> {
        let frame = Self::bracketed(text).or_else(|| Self::dashed(text)).or_else(|| Self::joined_by_colons(text))?;
        (!frame.name.is_empty()).then_some(frame)
    }

    fn bracketed(text: &'a str) -> Option<Self> {
        let inside = text.strip_suffix(')')?;
        // Both a C++ name and a Windows path can hold brackets of their own.
        let mut depth = 1;
        let opening = inside.bytes().rposition(|byte| {
            depth += i64::from(byte == b')') - i64::from(byte == b'(');
            depth == 0
        })?;
        let name = inside[..opening].strip_suffix(' ')?;
        let place = &inside[opening + 1..];
        let (file, line) = split_line(place).or_else(|| looks_like_file(place).then_some((place, 0)))?;
        Some(Self { name, file, line })
    }

    fn dashed(text: &'a str) -> Option<Self> {
        let (left, right) = text.split_once(" - ")?;
        let with_place = |name, place| split_line(place).map(|(file, line)| Self { name, file, line });
        with_place(right, left).or_else(|| with_place(left, right))
    }

    fn joined_by_colons(text: &'a str) -> Option<Self> {
        let (rest, line) = split_line(text)?;
        let (file, name) = rest.rsplit_once(':')?;
        // In `file:line:column` the middle part is no name.
        (looks_like_file(file) && split_line(rest).is_none()).then_some(Self { name, file, line })
    }
}

fn split_line(place: &str) -> Option<(&str, u32)> {
    let (file, line) = place.rsplit_once(':')?;
    Some((file, line.parse().ok()?))
}

/// Whether this is a path, a name with an extension, or one of Python's stand-ins such as `<string>`.
fn looks_like_file(text: &str) -> bool {
    let is_extension =
        |end: &str| end.starts_with(|c: char| c.is_ascii_lowercase()) && end.chars().all(char::is_alphanumeric);
    text.starts_with('/')
        || text.starts_with('<') && text.ends_with('>')
        || text.rsplit_once('.').is_some_and(|(_, end)| is_extension(end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_profiler_has_its_own_form() {
        for (text, name, file, line) in [
            ("fib (app.py:12)", "fib", "app.py", 12),
            ("<module> (app.py)", "<module>", "app.py", 0),
            ("<module> (gunicorn:8)", "<module>", "gunicorn", 8),
            ("_load (<frozen importlib._bootstrap>:1178)", "_load", "<frozen importlib._bootstrap>", 1178),
            (r"run (C:\Program Files (x86)\a - b.py:3)", "run", r"C:\Program Files (x86)\a - b.py", 3),
            ("call<void (int)> (a.cpp:7)", "call<void (int)>", "a.cpp", 7),
            ("lib/app.py:12 - fib", "fib", "lib/app.py", 12),
            ("block (2 levels) in run - /srv/app.rb:40", "block (2 levels) in run", "/srv/app.rb", 40),
            ("Money#- - money.rb:9", "Money#-", "money.rb", 9),
            ("/usr/bin/tool:Shop.total:31", "Shop.total", "/usr/bin/tool", 31),
            (r"C:\app.py:<module>:1", "<module>", r"C:\app.py", 1),
        ] {
            assert_eq!(FrameText::split(text), Some(FrameText { name, file, line }), "{text}");
        }
    }

    #[test]
    fn other_names_stay_whole() {
        for text in [
            "main",
            "thread (19155)",
            "thread (19155): MainThread",
            "T0:7351",
            "printf (char const*, ...)",
            "run(void (*)(int))",
            "retry (0.5)",
            "app::worker:12",
            "JS:*fib /srv/app.js:12:3",
            "load - parse",
            " (a.py:1)",
        ] {
            assert_eq!(FrameText::split(text), None, "{text}");
        }
    }
}
