//! Converts a `numeric` between decimal digits and its binary form.
//!
//! That form is 16-bit numbers: the count of digits in base 10,000, the power of the first, the sign, the decimal
//! places to show, and then the digits.

use std::fmt::Write;

const GROUP: usize = 4;
const NEGATIVE: i16 = 0x4000;
/// No decimal of the engine has more digits than this on either side of its point.
const MAX_DIGITS: i16 = 76;

/// `text` has digits, and may have a sign and a point.
pub fn write_binary(text: &str, out: &mut Vec<u8>) {
    let unsigned = text.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let whole_groups = whole.len().div_ceil(GROUP);
    let whole_width = whole_groups * GROUP;
    let fraction_width = fraction.len().next_multiple_of(GROUP);
    let padded = format!("{whole:0>whole_width$}{fraction:0<fraction_width$}");
    let value_of = |group: &[u8]| group.iter().fold(0, |sum, digit| sum * 10 + i16::from(digit & 0xf));
    let mut groups: Vec<i16> = padded.as_bytes().chunks(GROUP).map(value_of).collect();
    while groups.pop_if(|group| *group == 0).is_some() {}
    let zeros = groups.iter().take_while(|group| **group == 0).count();
    let groups = &groups[zeros..];
    let power = if groups.is_empty() { 0 } else { whole_groups as i16 - 1 - zeros as i16 };
    let sign = if text.starts_with('-') { NEGATIVE } else { 0 };
    let head = [groups.len() as i16, power, sign, fraction.len() as i16];
    out.extend(head.iter().chain(groups).flat_map(|number| number.to_be_bytes()));
}

/// `None` if it is malformed, is not finite or has too many digits.
pub fn read_binary(bytes: &[u8]) -> Option<String> {
    let (pairs, []) = bytes.as_chunks() else { return None };
    let numbers: Vec<_> = pairs.iter().copied().map(i16::from_be_bytes).collect();
    let (&[count, power, sign, places], groups) = numbers.split_first_chunk()?;
    let is_valid = usize::try_from(count) == Ok(groups.len())
        && matches!(sign, 0 | NEGATIVE)
        && (-MAX_DIGITS..=MAX_DIGITS).contains(&power)
        && (0..=MAX_DIGITS).contains(&places)
        && groups.iter().all(|group| (0..10_000).contains(group));
    if !is_valid {
        return None;
    }
    let digits = |powers: std::ops::RangeInclusive<i16>| {
        powers.rev().fold(String::new(), |mut text, wanted| {
            let group = usize::try_from(power - wanted).ok().and_then(|index| groups.get(index));
            write!(text, "{:04}", group.unwrap_or(&0)).expect("a string takes any text");
            text
        })
    };
    let whole = digits(0..=power);
    let fraction = digits(-MAX_DIGITS..=-1);
    let sign = if sign == NEGATIVE { "-" } else { "" };
    let point = if places == 0 { "" } else { "." };
    Some(format!("{sign}{:0>1}{point}{}", whole.trim_start_matches('0'), &fraction[..places as usize]))
}

/// The decimal places that a number needs, which may be written with an exponent.
pub fn places(text: &str) -> Option<i8> {
    let (digits, exponent) = text.trim().split_once(['e', 'E']).unwrap_or((text.trim(), "0"));
    let written = digits.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    (written as i64 - i64::from(exponent.parse::<i8>().ok()?)).max(0).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_survive_the_binary_form() {
        for text in ["0", "0.00", "1", "-10000", "12345.678", "0.00001", "18446744073709551615", "-0.10000000"] {
            let mut bytes = Vec::new();
            write_binary(text, &mut bytes);
            assert_eq!(read_binary(&bytes).as_deref(), Some(text));
            assert!((0..bytes.len()).all(|end| read_binary(&bytes[..end]).is_none()));
        }
    }
}
