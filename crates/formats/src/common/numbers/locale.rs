//! Numbers as a locale spells them, such as `1,234.5` and `1.234,5`.
//!
//! One number does not always show which is meant: `4.096` is a fraction in London and a whole number in Berlin. A file
//! is written in one locale, so a [`Survey`] of its numbers decides for all of them.

use std::borrow::Cow;

use super::decimal::count_digits;

/// The characters that group digits in some locale and are the decimal mark in none.
const NEUTRAL_GROUPING: [char; 5] = [' ', '\'', '’', '\u{a0}', '\u{202f}'];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DecimalMark {
    #[default]
    Point,
    Comma,
}

impl DecimalMark {
    fn other(self) -> Self {
        if self == Self::Point { Self::Comma } else { Self::Point }
    }

    fn symbol(self) -> char {
        if self == Self::Point { '.' } else { ',' }
    }

    /// The number with a decimal point and no grouping, if a locale with this mark can spell one so.
    fn read(self, text: &str) -> Option<Cow<'_, str>> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let sign = &text[..text.len() - unsigned.len()];
        let (digits, exponent) = unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
        let (whole, fraction) = digits.split_once(self.symbol()).unwrap_or((digits, ""));
        let is_exponent = exponent.is_empty() || exponent[1..].parse::<i32>().is_ok();
        if whole.len() + fraction.len() == 0 || !is_digits(fraction) || !is_exponent {
            return None;
        }
        if is_digits(whole) {
            return Some(if self == Self::Point { text.into() } else { text.replace(',', ".").into() });
        }
        let mut groups = whole.split(|c| c == self.other().symbol() || NEUTRAL_GROUPING.contains(&c));
        let first = groups.next().filter(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'))?;
        let is_grouped = is_digits(first) && groups.clone().all(|group| group.len() == 3 && is_digits(group));
        let point = if fraction.is_empty() { "" } else { "." };
        (is_grouped && exponent.is_empty())
            .then(|| [sign, first].into_iter().chain(groups).chain([point, fraction]).collect())
    }
}

fn is_digits(text: &str) -> bool {
    count_digits(text.as_bytes()) == text.len()
}

/// Whether the text may read differently from one locale to another.
fn has_mark(text: &str) -> bool {
    memchr::memchr2(b'.', b',', text.as_bytes()).is_some()
}

/// Counts the numbers of a file that only one decimal mark explains.
#[derive(Clone, Default)]
pub struct Survey {
    points: u64,
    commas: u64,
}

impl Survey {
    pub fn add(&mut self, text: &str) {
        if has_mark(text) {
            let [fits_point, fits_comma] = [DecimalMark::Point, DecimalMark::Comma].map(|it| it.read(text).is_some());
            self.points += u64::from(fits_point && !fits_comma);
            self.commas += u64::from(fits_comma && !fits_point);
        }
    }

    /// The format that the numbers show, or `usual` if they show none.
    pub fn decide(&self, usual: NumberFormat) -> NumberFormat {
        let mark = if self.points > self.commas { DecimalMark::Point } else { DecimalMark::Comma };
        match (self.points, self.commas) {
            (0, 0) => usual,
            (0, _) | (_, 0) => NumberFormat { mark, basis: Basis::Shown },
            (points, commas) => NumberFormat::guessed(if points == commas { usual.mark } else { mark }),
        }
    }
}

/// How one file spells its numbers. The default is a program's own spelling, with a decimal point.
#[derive(Clone, Copy, Debug, Default)]
pub struct NumberFormat {
    mark: DecimalMark,
    basis: Basis,
}

/// Why a decimal mark was chosen, which decides when a number gets a warning.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Basis {
    /// Files of this kind have decimal points, so only a number with a comma is in doubt.
    #[default]
    Convention,
    /// The file has numbers that only this mark explains, and none that only the other does.
    Shown,
    Guess,
}

impl NumberFormat {
    pub fn guessed(mark: DecimalMark) -> Self {
        Self { mark, basis: Basis::Guess }
    }

    /// The number with a decimal point and no grouping. A number that is invalid with the file's decimal mark is read
    /// with the other one.
    pub fn read(self, text: &str) -> Option<Cow<'_, str>> {
        self.mark.read(text).or_else(|| self.mark.other().read(text))
    }

    /// Why this number, or the file's others, may have been misread. The text follows "line 3 has" in a message.
    pub fn doubt(self, text: &str) -> Option<String> {
        const ADVICE: &str = "save the file with decimal points and without thousands separators";
        let is_conventional = self.basis == Basis::Convention && !text.contains(',') && text.matches('.').count() < 2;
        if is_conventional || !has_mark(text) {
            return None;
        }
        match (self.mark.read(text), self.mark.other().read(text)) {
            (Some(taken), Some(other)) if self.basis != Basis::Shown => Some(format!(
                "{text:?}, which was read as {taken} and may mean {other}: the file's other numbers do not decide its \
                 decimal mark; {ADVICE}"
            )),
            (None, Some(_)) => Some(format!(
                "{text:?}, though the file's decimal mark was taken to be '{}'; {ADVICE}",
                self.mark.symbol()
            )),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format_of(numbers: &[&str]) -> NumberFormat {
        let mut survey = Survey::default();
        numbers.iter().for_each(|number| survey.add(number));
        survey.decide(NumberFormat::default())
    }

    #[test]
    fn a_number_that_can_be_only_one_thing_is_read_in_any_file() {
        for (text, plain) in [
            ("0,410", "0.410"),
            ("-1.234,5", "-1234.5"),
            ("1\u{202f}234,5", "1234.5"),
            ("1'234", "1234"),
            ("1,234.5", "1234.5"),
            ("1.234.567", "1234567"),
            ("1234,567", "1234.567"),
            ("8,1097E+14", "8.1097E+14"),
        ] {
            for format in [format_of(&["0.5"]), format_of(&["0,5"])] {
                assert_eq!(format.read(text).as_deref(), Some(plain), "{text}");
            }
        }
        for text in ["", "-", ",", "1,2,3", "9.4.2", "1e", "e5", "NA", "12 34"] {
            assert_eq!(NumberFormat::default().read(text), None, "{text}");
        }
    }

    #[test]
    fn the_other_numbers_decide_an_ambiguous_one() {
        for (other, with_point, with_comma) in
            [("61,5", "4096", "4.096"), ("1.000.000", "4096", "4.096"), ("61.5", "4.096", "4096")]
        {
            let format = format_of(&["4.096", "7", other]);
            assert_eq!(format.read("4.096").unwrap(), with_point);
            assert_eq!(format.read("4,096").unwrap(), with_comma);
            assert_eq!(format.doubt("4.096").or(format.doubt("4,096")), None);
        }
    }

    #[test]
    fn a_guess_or_a_contradiction_is_named() {
        assert_eq!(format_of(&["4.096"]).doubt("4.096"), None);
        assert!(format_of(&["4,096"]).doubt("4,096").unwrap().contains("read as 4096 and may mean 4.096"));
        assert!(format_of(&["0.5", "0,5"]).doubt("4.096").is_some());
        assert!(format_of(&["0.5"]).doubt("0,5").unwrap().contains("taken to be '.'"));
    }
}
