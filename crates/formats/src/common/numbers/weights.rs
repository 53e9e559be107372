//! Scales weights that have fractions and no unit, since the values of samples are whole numbers.

use tracedock_model::Metric;

use super::decimal;

/// From this total on, weights are rounded to whole numbers. Rounding then loses little, and millionths could overflow.
const LARGE_TOTAL: f64 = 1e9;

/// What the weights of one file are counted in, with its number of decimal places.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Resolution {
    #[default]
    Whole = 0,
    Millionths = 6,
    Trillionths = 12,
}

impl Resolution {
    /// The resolution that keeps these weights in proportion.
    pub fn of(weights: impl IntoIterator<Item = f64>) -> Self {
        let mut tally = Tally::default();
        tally.extend(weights);
        tally.resolution()
    }

    /// The scale for [`decimal::scaled`].
    pub fn scale(self) -> u32 {
        self as u32
    }

    /// The value that a weight of 1 is stored as.
    pub fn factor(self) -> i64 {
        10i64.pow(self.scale())
    }

    /// Each resolution gives a metric of another name, since queries add and compare what shares a name.
    pub fn metric(self, name: &str) -> Metric {
        let unit = match self {
            Self::Whole => return Metric::sum(name, "count"),
            Self::Millionths => "millionths",
            Self::Trillionths => "trillionths",
        };
        Metric::sum(format!("{name}_{unit}"), unit)
    }
}

/// Gathers weights one at a time, to choose their resolution.
#[derive(Default)]
pub struct Tally {
    total: f64,
    has_fractions: bool,
}

impl Tally {
    pub fn resolution(&self) -> Resolution {
        match self.total {
            _ if !self.has_fractions => Resolution::Whole,
            LARGE_TOTAL.. => Resolution::Whole,
            1.0.. => Resolution::Millionths,
            _ => Resolution::Trillionths,
        }
    }
}

impl Extend<f64> for Tally {
    fn extend<I: IntoIterator<Item = f64>>(&mut self, weights: I) {
        for weight in weights.into_iter().filter(|weight| weight.is_finite()) {
            self.total += weight.abs();
            self.has_fractions |= weight.fract() != 0.0;
        }
    }
}

/// A decimal number times `factor`, to the nearest integer. It is exact for a whole number.
pub fn multiplied(number: &str, factor: i64) -> Option<i64> {
    if !has_fraction(number) {
        return decimal::scaled(number, 0)?.checked_mul(factor);
    }
    let product = (number.parse::<f64>().ok()? * factor as f64).round();
    (product.abs() < i64::MAX as f64).then_some(product as i64)
}

pub fn has_fraction(number: &str) -> bool {
    number.parse::<f64>().is_ok_and(|number| number.fract() != 0.0)
}
