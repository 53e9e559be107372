//! A frame as `perf script` prints it, and the fields that `-F` can put before and after it.

/// An address is padded to this many characters.
const ADDRESS_WIDTH: usize = 16;
/// How the labelled fields after a frame start: the instruction, registers, and instructions per cycle.
const TRAILING_FIELDS: [&str; 4] = ["insn: ", "ilen: ", "ABI:", "IPC: "];

/// `address symbol+offset (binary)`
#[derive(Debug, PartialEq)]
pub struct Frame<'a> {
    pub symbol: &'a str,
    pub binary: Option<&'a str>,
}

impl<'a> Frame<'a> {
    /// Parses a line of a call graph.
    pub fn parse(line: &'a str) -> Option<Self> {
        let (address, rest) = first_word(line.trim_end());
        let (symbol, binary) = is_address(address).then(|| split_binary(rest))?;
        let symbol = symbol.rsplit_once("+0x").filter(|(_, offset)| is_address(offset)).map_or(symbol, |split| split.0);
        Some(Self { symbol: if symbol.is_empty() { address } else { symbol }, binary })
    }

    /// The frame in what follows a header's columns, where other fields may be on either side of it.
    pub fn parse_among_fields(text: &'a str) -> Option<Self> {
        // The first address has lost its padding, so it is not found as a column.
        let is_frame = |text| is_address(first_word(text).0) && starts_with_symbol(first_word(text).1);
        let column = Self::position_in(text).map(|position| &text[position..]);
        let text =
            without_trailing_fields(column.filter(|&column| is_frame(column) || !is_frame(text)).unwrap_or(text));
        // The fields with no label are known only by coming after the binary or the offset.
        let has_binary = text.contains(" (/") || text.contains(" ([");
        let after_binary = text.rfind(')').filter(|_| has_binary).map(|bracket| bracket + 1);
        let after_offset = || text.find("+0x").and_then(|start| Some(start + text[start..].find("  ")?));
        Self::parse(&text[..after_binary.or_else(after_offset).unwrap_or(text.len())])
    }

    /// Where the padding before the instruction's address begins.
    ///
    /// The data address and the weight are padded numbers too. They come before the instruction's address, and the
    /// numbers that come after it have no symbol.
    pub fn position_in(line: &str) -> Option<usize> {
        let mut rest = without_trailing_fields(line);
        let length = rest.len();
        let mut with_symbol = None;
        let mut last = None;
        while !rest.trim_start().is_empty() {
            let position = length - rest.len();
            let padding = rest.len() - rest.trim_start().len();
            let (word, after) = first_word(rest);
            // A period is narrower, and has an event or an address after it, or nothing.
            let is_narrow_column =
                padding > 1 && word.len() >= 6 && starts_with_symbol(after) && !starts_with_event(after);
            let is_column = padding + word.len() >= ADDRESS_WIDTH || is_narrow_column;
            if is_column && is_surely_address(word) {
                last = Some(position);
                with_symbol = if starts_with_symbol(after) { last } else { with_symbol };
            }
            rest = &rest[padding + word.len()..];
        }
        with_symbol.or(last)
    }

    /// Whether the text is a frame with a symbol, and with an address that no column of counts would be mistaken for.
    pub fn is_unmistakable(text: &str) -> bool {
        let (address, after) = first_word(text);
        let width = text.len() - text.trim_start().len() + address.len();
        let is_padded = (ADDRESS_WIDTH..=ADDRESS_WIDTH + 2).contains(&width);
        let is_hexadecimal = address.len() >= 6 && address.contains(|digit: char| digit.is_ascii_lowercase());
        is_surely_address(address)
            && !address.starts_with('0')
            && (is_padded || is_hexadecimal)
            && starts_with_symbol(after)
    }
}

/// The first word, and the text after it. Columns have any number of spaces between them.
pub fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    text.split_once(' ').map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

/// Whether the first word is a symbol and not another field. `N/A` is an unknown page size, `|` starts the source of a
/// load, and `[001]` is a CPU.
fn starts_with_symbol(text: &str) -> bool {
    let (word, _) = first_word(text);
    let is_number = word.trim_start_matches('[').starts_with(|first: char| first.is_ascii_digit());
    let is_field = is_number || word == "N/A" || word.starts_with('|') || is_surely_address(word);
    !word.is_empty() && !is_field
}

fn starts_with_event(text: &str) -> bool {
    first_word(text).0.ends_with(':')
}

fn is_address(word: &str) -> bool {
    (1..=ADDRESS_WIDTH).contains(&word.len()) && word.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// Whether the word cannot be a function's name. A function may be called `add` or `f1`, but no name starts with a
/// digit or is a long run of hexadecimal ones.
pub fn is_surely_address(word: &str) -> bool {
    is_address(word) && (word.len() >= 8 || word.starts_with(|first: char| first.is_ascii_digit()))
}

/// Strips the labelled fields and the branch stack. After a call graph they are a line of their own.
pub fn without_trailing_fields(line: &str) -> &str {
    let is_branch = |word: &str| ["/P/", "/M/", "/-/"].iter().any(|prediction| word.contains(prediction));
    let starts_field = |&space: &usize| {
        let rest = &line[space + 1..];
        let word = rest.split(' ').next().unwrap_or_default();
        TRAILING_FIELDS.iter().any(|label| rest.starts_with(label)) || !word.starts_with('(') && is_branch(word)
    };
    let end = memchr::memchr_iter(b' ', line.as_bytes()).find(starts_field);
    line[..end.unwrap_or(line.len())].trim_end()
}

/// Splits a frame into its symbol and its binary, which is the last bracketed group after a space. Symbols hold
/// brackets too, and so does `(/tmp/a.out (deleted))`.
fn split_binary(text: &str) -> (&str, Option<&str>) {
    let Some(inside) = text.strip_suffix(')') else { return (text, None) };
    let mut depth = 1usize;
    for (index, bracket) in inside.rmatch_indices(['(', ')']) {
        depth = if bracket == ")" { depth + 1 } else { depth - 1 };
        if depth == 0 {
            let symbol = &inside[..index];
            let stands_apart = symbol.is_empty() || symbol.ends_with(' ');
            return if stands_apart { (symbol.trim_end(), Some(&inside[index + 1..])) } else { (text, None) };
        }
    }
    (text, None)
}

/// What `-F +srcline` prints under a frame: `file:line`, or `binary[address]` where there is no debug information.
pub fn parse_source_line(line: &str) -> Option<(&str, u32)> {
    let place = line.strip_prefix("  ").filter(|place| !place.starts_with(' '))?;
    let place = without_trailing_fields(place).trim_end_matches(" (inlined)");
    if place.ends_with(']') {
        return Some(("", 0));
    }
    let (file, line) = place.rsplit_once(':')?;
    Some((file, first_word(line).0.parse().ok()?))
}
