//! Finds a table's header and its separator, below any title.

use super::row::Row;
use crate::Head;

pub const SEPARATORS: [char; 4] = [',', ';', '\t', '|'];
/// How many lines, other than blank ones and `#` comments, may stand above the header.
const MAX_TITLE_LINES: usize = 20;
const MAX_HEADER_BYTES: usize = 256 << 10;

/// The names of a table's columns.
#[derive(Clone, Debug, Default)]
pub struct Header {
    pub names: Vec<String>,
    /// Each name in lower case with only its letters and digits, so that `GPU_ID` and `gpu-id` are one column.
    pub keys: Vec<String>,
}

impl Header {
    pub fn new(names: Vec<String>) -> Self {
        let key = |name: &String| name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect();
        Self { keys: names.iter().map(key).collect(), names }
    }

    /// The header at the start of a file, if `accepts` takes one.
    pub fn find(head: &Head, accepts: impl Fn(&Self) -> bool) -> Option<Self> {
        locate(head, accepts).map(|found| found.header)
    }

    /// The column of the first of `keys` that the table has.
    pub fn column(&self, keys: &[&str]) -> Option<usize> {
        keys.iter().find_map(|key| self.keys.iter().position(|known| known == key))
    }

    pub fn has(&self, keys: &[&str]) -> bool {
        self.column(keys).is_some()
    }
}

pub struct HeaderLine {
    pub header: Header,
    pub separator: char,
    /// LF, or CR in a file that has no LF.
    pub line_end: u8,
    /// The offsets at which the line starts and ends.
    pub start: usize,
    pub end: usize,
}

pub fn locate(head: &Head, accepts: impl Fn(&Header) -> bool) -> Option<HeaderLine> {
    let line_end = if head.bytes.contains(&b'\n') { b'\n' } else { b'\r' };
    let mut end = 0;
    let mut titles = 0;
    let mut row = Row::default();
    for bytes in head.bytes.split_inclusive(|&byte| byte == line_end) {
        let start = end;
        end += bytes.len();
        if titles > MAX_TITLE_LINES || bytes.len() > MAX_HEADER_BYTES {
            return None;
        }
        let line = String::from_utf8_lossy(bytes);
        let line = line.trim_end_matches(['\r', '\n']);
        if is_blank_or_comment(line) {
            continue;
        }
        titles += 1;
        if !head.is_whole && bytes.last() != Some(&line_end) {
            return None;
        }
        // `rcprof -s` takes any character as the separator.
        let unusual = line.chars().find(|&c| !c.is_alphanumeric() && !" \"_-".contains(c) && !SEPARATORS.contains(&c));
        for separator in SEPARATORS.into_iter().chain(unusual).filter(|&separator| line.contains(separator)) {
            row.split(line, separator);
            row.trim_to(0);
            let header = Header::new(row.cells().map(str::to_owned).collect());
            if accepts(&header) {
                return Some(HeaderLine { header, separator, line_end, start, end });
            }
        }
    }
    None
}

/// Whether `line` could be a row below `header`: one separator splits both into as many cells, three or more.
pub fn is_row_below(header: &[u8], line: &[u8]) -> bool {
    let width = |line: &[u8], separator| {
        let mut row = Row::default();
        row.split(&String::from_utf8_lossy(line), separator);
        row.len()
    };
    let fits = |separator| matches!(width(header, separator), columns @ 3.. if columns == width(line, separator));
    header.len().max(line.len()) <= MAX_HEADER_BYTES && SEPARATORS.into_iter().any(fits)
}

/// Whether a spreadsheet may write this character in a row that has no content.
pub fn is_filler(c: char) -> bool {
    c.is_whitespace() || c == '"' || SEPARATORS.contains(&c)
}

pub fn is_blank_or_comment(line: &str) -> bool {
    line.chars().find(|&c| !is_filler(c)).is_none_or(|first| first == '#')
}
