//! Statistics of a few runs that one disturbed run does not move.

/// For normal noise, the median difference between two values is this many standard deviations.
const MEDIAN_DIFFERENCE: f64 = 0.954;

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_unstable_by(f64::total_cmp);
    let upper = *values.get(values.len() / 2)?;
    Some(upper.midpoint(values[(values.len() - 1) / 2]))
}

/// The standard deviation, estimated from the median difference between two of the values (Shamos's estimator). With ten
/// values the median absolute deviation is so often too low by chance that it doubles the gate's false alarms.
///
/// It takes time in proportion to the square of the number of values.
pub fn deviation(values: &[f64]) -> f64 {
    let pairs = |count: usize| count * count.saturating_sub(1) / 2;
    let mut differences: Vec<_> =
        (0..values.len()).flat_map(|at| values[..at].iter().map(move |value| (value - values[at]).abs())).collect();
    // Of three values, the median pair would include a bad one.
    let rank = differences.len().div_ceil(2).min(pairs(values.len().saturating_sub(1))).max(1);
    if differences.is_empty() {
        return 0.0;
    }
    *differences.select_nth_unstable_by(rank - 1, f64::total_cmp).1 / MEDIAN_DIFFERENCE
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_bad_run_does_not_widen_the_deviation() {
        let difference = |values: &[f64]| (deviation(values) * MEDIAN_DIFFERENCE).round();
        let values = [100.0, 9000.0, 103.0, 105.0, 110.0, 98.0];
        assert_eq!([0, 1, 3, 4, 5, 6].map(|count| difference(&values[..count])), [0.0, 0.0, 3.0, 5.0, 7.0, 7.0]);
        assert_eq!(difference(&[100.0, 104.0]), 4.0);
    }
}
