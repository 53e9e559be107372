//! Decimal text to integers, exactly. At the size of a Unix time in microseconds an `f64` steps by 250 ns.

/// These scales turn their unit into nanoseconds when they are passed to [`scaled`].
pub const NANOSECONDS: u32 = 0;
pub const MICROSECONDS: u32 = 3;
pub const MILLISECONDS: u32 = 6;
pub const SECONDS: u32 = 9;

/// `text` times ten to the power of `scale`, rounded to the nearest integer and away from zero at a tie.
///
/// The text is digits with an optional sign, point and exponent. Anything else, or a result that does not fit, is
/// `None`.
#[inline]
pub fn scaled(text: impl AsRef<[u8]>, scale: u32) -> Option<i64> {
    let text = text.as_ref();
    scale_short(text, scale).or_else(|| scale_bytes(text, scale))
}

/// The fast path for digits with an optional point, where nothing has to be rounded and nothing can overflow.
#[inline]
fn scale_short(text: &[u8], scale: u32) -> Option<i64> {
    const MAX_DIGITS: usize = 18;
    let (whole, fraction) = match split_digits(text) {
        (whole @ [_, ..], fraction @ [] | [b'.', fraction @ ..]) => (whole, fraction),
        _ => return None,
    };
    let zeros = scale.checked_sub(fraction.len().try_into().ok()?)?;
    if whole.len() + scale as usize > MAX_DIGITS || !fraction.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let append = |value, digits: &[u8]| digits.iter().fold(value, |value, digit| value * 10 + i64::from(digit - b'0'));
    Some(append(append(0, whole), fraction) * 10i64.pow(zeros))
}

fn scale_bytes(text: &[u8], scale: u32) -> Option<i64> {
    let (is_negative, text) = split_sign(text);
    let (whole, rest) = split_digits(text);
    let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), split_digits);
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let exponent = match rest {
        [] => 0,
        [b'e' | b'E', exponent @ ..] => parse_exponent(exponent)?,
        _ => return None,
    };

    // How many digits stand left of the point once it has moved.
    let Ok(kept) = usize::try_from(whole.len() as i64 + i64::from(scale) + exponent) else { return Some(0) };
    let (whole, dropped_whole) = whole.split_at(kept.min(whole.len()));
    let (fraction, dropped_fraction) = fraction.split_at((kept - whole.len()).min(fraction.len()));
    let mut magnitude = append_digits(append_digits(0, whole)?, fraction)?;
    let zeros = kept - whole.len() - fraction.len();
    if zeros > 0 && magnitude > 0 {
        magnitude = magnitude.checked_mul(10u64.checked_pow(zeros.try_into().ok()?)?)?;
    }
    if dropped_whole.first().or(dropped_fraction.first()).is_some_and(|&digit| digit >= b'5') {
        magnitude = magnitude.checked_add(1)?;
    }
    if is_negative { 0i64.checked_sub_unsigned(magnitude) } else { magnitude.try_into().ok() }
}

fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [sign @ (b'-' | b'+'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, text),
    }
}

fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(count_digits(text))
}

/// How many digits `text` starts with. It tests eight bytes at a time, since times run to twenty digits.
#[inline]
pub fn count_digits(text: &[u8]) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let (words, tail) = text.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        // Digits become 0 to 9. Any other byte has its top bit set, or gets it from the addition.
        let values = u64::from_le_bytes(*word) ^ (ONES * u64::from(b'0'));
        let others = (values | values.wrapping_add(ONES * (0x80 - 10))) & (ONES << 7);
        if others != 0 {
            return index * 8 + others.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + tail.iter().take_while(|byte| byte.is_ascii_digit()).count()
}

fn append_digits(value: u64, digits: &[u8]) -> Option<u64> {
    digits.iter().try_fold(value, |value, digit| value.checked_mul(10)?.checked_add(u64::from(digit - b'0')))
}

fn parse_exponent(text: &[u8]) -> Option<i64> {
    let (is_negative, text) = split_sign(text);
    let (digits @ [_, ..], []) = split_digits(text) else { return None };
    let magnitude = i64::from(append_digits(0, digits).and_then(|value| value.try_into().ok()).unwrap_or(u32::MAX));
    Some(if is_negative { -magnitude } else { magnitude })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_digit_counts() {
        for (text, scale, expected) in [
            ("1790000000000007.998", MICROSECONDS, 1_790_000_000_000_007_998),
            ("0.30000000000000004", MICROSECONDS, 300),
            ("1.5e3", MICROSECONDS, 1_500_000),
            ("12345E-4", MILLISECONDS, 1_234_500),
            ("+.5", SECONDS, 500_000_000),
            ("7.", NANOSECONDS, 7),
            ("0.0005", MICROSECONDS, 1),
            ("-0.0005", MICROSECONDS, -1),
            ("0.00049999999999999999999999", MICROSECONDS, 0),
            ("5e-1", NANOSECONDS, 1),
            ("5e-2", NANOSECONDS, 0),
            ("0e99999999999999999999999", SECONDS, 0),
            ("1e-99999999999999999999999", SECONDS, 0),
            ("-9223372036854775808", NANOSECONDS, i64::MIN),
        ] {
            assert_eq!(scaled(text, scale), Some(expected), "{text}");
        }
    }

    #[test]
    fn other_text_and_overflow_give_nothing() {
        for text in ["", "-", ".", "e3", "1e", "1e+", "1.2.3", " 1", "0x10", "NaN", "9223372036854775808", "1e400"] {
            assert_eq!(scaled(text, NANOSECONDS), None, "{text}");
        }
    }

    #[test]
    fn digits_end_at_any_other_byte() {
        for (other, digits) in (0..=u8::MAX).filter(|byte| !byte.is_ascii_digit()).zip((0..20).cycle()) {
            assert_eq!(count_digits(&[&b"90123456789012345678"[..digits], &[other], b"123"].concat()), digits);
        }
    }

    proptest! {
        #![proptest_config(tracedock_model::testing::seeded(256))]

        #[test]
        fn the_short_way_agrees_with_the_general_one(text in "[0-9]{0,20}\\.?[0-9.e]{0,5}", scale in 0u32..10) {
            prop_assert_eq!(scaled(&text, scale), scale_bytes(text.as_bytes(), scale));
        }

        #[test]
        fn an_exponent_undoes_a_scale(value: i64, scale in 0u32..30) {
            prop_assert_eq!(scaled(format!("{value}e-{scale}"), scale), Some(value));
        }
    }
}
