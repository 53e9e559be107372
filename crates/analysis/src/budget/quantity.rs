//! A number with a unit, as people write it: `16.6ms`, `512 MiB`, `20%`, `4,000`.

use bytesize::ByteSize;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quantity {
    pub value: f64,
    pub unit: Unit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    None,
    Nanoseconds,
    Bytes,
    Percent,
}

impl Quantity {
    /// A count has no fraction, so in one `4,000` and `4.000` are not ambiguous.
    pub fn parse(text: &str, is_count: bool) -> Result<Self, String> {
        let text = text.trim();
        let (number, unit) = text.split_at(text.rfind(|c: char| c.is_ascii_digit()).map_or(0, |last| last + 1));
        let number = parse_number(number, is_count)?;
        let Self { value: scale, unit } = Self::of_unit(unit.trim_start())?;
        if is_count && unit != Unit::None {
            return Err("a count takes no unit".to_owned());
        }
        // Without rounding, 16.6 times a million is a little more than 16,600,000, which matters to a bound that is met
        // exactly.
        let value = if scale > 1.0 { (number * scale * 1000.0).round() / 1000.0 } else { number };
        Ok(Self { value, unit })
    }

    /// The quantity that is one of the named unit, such as 1,000,000 ns for `ms`.
    pub fn of_unit(name: &str) -> Result<Self, String> {
        let one = abbreviate(&format!("1{}", name.to_lowercase().replace(['µ', 'μ'], "u")));
        let time = humantime::parse_duration(&one).map(|time| (time.as_nanos() as f64, Unit::Nanoseconds));
        let size = one.parse().ok().filter(|_| one.contains('b'));
        let size = size.map(|size: ByteSize| (size.as_u64() as f64, Unit::Bytes));
        let (value, unit) = match &one[1..] {
            "" => Some((1.0, Unit::None)),
            "%" | "percent" => Some((1.0, Unit::Percent)),
            // A bare `m` could be minutes, millions or megabytes.
            "m" => None,
            _ => time.ok().or(size).filter(|_| name.chars().all(char::is_alphabetic)),
        }
        .ok_or_else(|| {
            format!("{name:?} is no unit; write ns, us, ms, s, min, h, B, KiB, MiB, GiB, kB, MB, GB or %")
        })?;
        Ok(Self { value, unit })
    }
}

/// Counters name their units in full, and the libraries do not know all of those names.
fn abbreviate(text: &str) -> String {
    const NAMES: [(&str, &str); 5] =
        [("nanoseconds", "ns"), ("microseconds", "us"), ("milliseconds", "ms"), ("bytes", "b"), ("byte", "b")];
    NAMES.iter().fold(text.to_owned(), |text, (long, short)| text.replace(long, short))
}

fn parse_number(text: &str, is_count: bool) -> Result<f64, String> {
    const NO_NUMBER: &str = "one number should come here, such as 4000, 16.6ms, 512MiB or 20%";
    let groups: Vec<_> = text.split(|c: char| c.is_whitespace() || ['_', '\''].contains(&c)).collect();
    if groups[1..].iter().any(|group| group.bytes().take_while(u8::is_ascii_digit).count() != 3) {
        return Err(NO_NUMBER.to_owned());
    }
    let plain = groups.concat();
    let is_grouped_by = |mark: char, whole: &str| {
        let (first, rest) = whole.split_once(mark).unwrap_or_default();
        let first = first.trim_start_matches('-');
        let is_group = |group: &str| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit());
        (1..=3).contains(&first.len()) && !first.starts_with('0') && rest.split(mark).all(is_group)
    };
    let whole = plain.split('.').next().unwrap_or_default();
    let digits = if is_count && is_grouped_by('.', &plain) {
        plain.replace('.', "")
    } else if !is_grouped_by(',', whole) {
        plain.replace(',', ".")
    } else if is_count || plain.matches([',', '.']).count() > 1 {
        plain.replace(',', "")
    } else {
        return Err(format!("{text} is ambiguous; write {} or {}", plain.replace(',', ""), plain.replace(',', ".")));
    };
    let number = digits.parse().ok().filter(|number: &f64| number.is_finite());
    number.ok_or_else(|| NO_NUMBER.to_owned())
}
