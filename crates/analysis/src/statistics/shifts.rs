//! Where a series of runs changes its level, by E-divisive (Matteson and James).
//!
//! E-divisive splits a series where the energy distance between the two sides is greatest, keeps the split if few
//! shuffles of the series give as great a distance, and repeats on each side. Here it works on ranks, so that a few
//! disturbed runs do not hide a shift, and on a window at a time, so that its cost grows only as the series does.

use super::robust::{deviation, median};

const WINDOW_RUNS: usize = 100;
/// The fewest runs that make a level. A shorter stretch is a passing disturbance.
const MIN_RUNS: usize = 4;
const SHUFFLES: usize = 500;
/// The chance of a false split in a whole series. Most such splits are then dropped for being small.
const SIGNIFICANCE: f64 = 0.03;
/// A percentile can move by nearly this much through rounding alone.
const MIN_CHANGE: f64 = 0.02;
/// A machine's own speed drifts by a few percent, so a smaller change must stand well clear of the noise.
const MACHINE_DRIFT: f64 = 0.05;
const CLEAR_DEVIATIONS: f64 = 4.0;
/// A value's distance from a level counts for at most this many times the step between the levels.
const OUTLIER_STEPS: f64 = 1.25;

#[derive(Debug, PartialEq)]
pub struct Shift {
    /// The index of the first value at the new level.
    pub index: usize,
    /// The medians of the values from the previous shift to this one, and from this one to the next.
    pub before: f64,
    pub after: f64,
}

/// Gives the shifts in order, and always the same ones for the same values. `check_cancelled` is called often, and its
/// error ends the search.
pub fn find_shifts<E>(values: &[f64], check_cancelled: impl Fn() -> Result<(), E>) -> Result<Vec<Shift>, E> {
    let significance = SIGNIFICANCE / values.len().div_ceil(WINDOW_RUNS).max(1) as f64;
    let mut splits = Vec::new();
    let mut start = 0;
    loop {
        check_cancelled()?;
        let end = values.len().min(start + WINDOW_RUNS);
        divide(&values[start..end], start, significance, &mut splits);
        if end == values.len() {
            return Ok(keep_large(values, &place_exactly(values, splits)));
        }
        // The next window sees more of what follows a split near the end of this one, and so places it better.
        splits.truncate(splits.partition_point(|split| *split < end - WINDOW_RUNS / 4));
        start = splits.last().copied().unwrap_or(0).max(start + WINDOW_RUNS / 2);
    }
}

/// Appends the splits of `values` in order, each plus `offset`.
fn divide(values: &[f64], offset: usize, significance: f64, splits: &mut Vec<usize>) {
    let mut ranks = ranks(values);
    let Some((split, distance)) = best_split(&ranks) else { return };
    let mut random = fastrand::Rng::with_seed(0);
    let shuffles = std::iter::repeat_with(|| {
        random.shuffle(&mut ranks);
        best_split(&ranks).map_or(0.0, |(_, distance)| distance)
    });
    let allowed = (significance * SHUFFLES as f64) as usize;
    if shuffles.take(SHUFFLES).filter(|shuffled| *shuffled >= distance).nth(allowed).is_none() {
        divide(&values[..split], offset, significance, splits);
        splits.push(offset + split);
        divide(&values[split..], offset + split, significance, splits);
    }
}

/// Twice each value's rank, where equal values share the middle one.
fn ranks(values: &[f64]) -> Vec<i32> {
    let count = |is_before: &dyn Fn(&&f64) -> bool| values.iter().filter(is_before).count() as i32;
    values.iter().map(|value| count(&|other| *other < value) + count(&|other| *other <= value)).collect()
}

/// The split with the greatest scaled energy distance between all before it and some stretch that follows it. That the
/// stretch may end early is what finds a level that later returns.
fn best_split(ranks: &[i32]) -> Option<(usize, f64)> {
    // `from_left[i]` is the sum of the distances from value `i` to those before the split, and `from_all[i]` to all
    // before `i`.
    let distances_before = |index: usize| ranks[..index].iter().map(|rank| (rank - ranks[index]).abs()).sum();
    let from_all: Vec<i32> = (0..ranks.len()).map(distances_before).collect();
    let mut from_left = vec![0; ranks.len()];
    let mut within_left = 0;
    let mut best = None;
    for split in 1..ranks.len() {
        within_left += from_all[split - 1];
        let mut between = 0;
        let mut within_right = 0;
        for last in split..ranks.len() {
            from_left[last] += (ranks[last] - ranks[split - 1]).abs();
            between += from_left[last];
            within_right += from_all[last] - from_left[last];
            if split < MIN_RUNS || last + 1 - split < MIN_RUNS {
                continue;
            }
            let left = split as f64;
            let right = (last + 1 - split) as f64;
            let within = f64::from(within_left) * right / (left - 1.0) + f64::from(within_right) * left / (right - 1.0);
            let distance = 2.0 * (f64::from(between) - within) / (left + right);
            if distance > best.map_or(0.0, |(_, best)| best) {
                best = Some((split, distance));
            }
        }
    }
    best
}

/// Ranks say that there is a split, but they hide the gap between its two levels. This moves each split to where the
/// values fit those levels best. A value that is far from both counts the same on either side.
fn place_exactly(values: &[f64], mut splits: Vec<usize>) -> Vec<usize> {
    for index in 0..splits.len() {
        let split = splits[index];
        let start = index.checked_sub(1).map_or(0, |before| splits[before]).max(split.saturating_sub(WINDOW_RUNS));
        let end = splits.get(index + 1).copied().unwrap_or(values.len()).min(split + WINDOW_RUNS);
        let [before, after] = levels(values, start, split, end);
        let misfit = |value: f64, level: f64| (value - level).abs().min(OUTLIER_STEPS * (after - before).abs()).powi(2);
        let misfit_at = |place: &usize| -> f64 {
            (start..end).map(|at| misfit(values[at], if at < *place { before } else { after })).sum()
        };
        let places = std::iter::once(split).chain(start + MIN_RUNS..=end - MIN_RUNS);
        splits[index] = places.min_by(|left, right| misfit_at(left).total_cmp(&misfit_at(right))).unwrap_or(split);
    }
    splits
}

fn levels(values: &[f64], start: usize, split: usize, end: usize) -> [f64; 2] {
    [&values[start..split], &values[split..end]].map(|side| median(side.iter().copied()).expect("no side is empty"))
}

/// Drops the splits at which little changes, the least first, so that small steps in one direction add up to a shift.
fn keep_large(values: &[f64], splits: &[usize]) -> Vec<Shift> {
    let mut bounds = [&[0], splits, &[values.len()]].concat();
    let step =
        |bounds: &[usize], index: usize| Step::between(values, bounds[index], bounds[index + 1], bounds[index + 2]);
    let mut steps: Vec<_> = (0..splits.len()).map(|index| step(&bounds, index)).collect();
    loop {
        let small = steps.iter().enumerate().filter(|(_, step)| !step.is_large);
        let Some((least, _)) = small.min_by(|(_, left), (_, right)| left.change.total_cmp(&right.change)) else {
            return steps.into_iter().map(|step| step.shift).collect();
        };
        steps.remove(least);
        bounds.remove(least + 1);
        for neighbour in least.saturating_sub(1)..steps.len().min(least + 1) {
            steps[neighbour] = step(&bounds, neighbour);
        }
    }
}

struct Step {
    shift: Shift,
    /// The size of the step, as a fraction of the smaller level.
    change: f64,
    is_large: bool,
}

impl Step {
    fn between(values: &[f64], start: usize, index: usize, end: usize) -> Self {
        let [before, after] = levels(values, start, index, end);
        let nearby = [
            &values[start.max(index.saturating_sub(WINDOW_RUNS))..index],
            &values[index..end.min(index + WINDOW_RUNS)],
        ];
        let noise = deviation(nearby[0]).midpoint(deviation(nearby[1]));
        let size = (after - before).abs();
        let change = size / before.abs().min(after.abs()).max(f64::MIN_POSITIVE);
        let deviations = if change < MACHINE_DRIFT { CLEAR_DEVIATIONS } else { 1.0 };
        let is_large = change >= MIN_CHANGE && size >= deviations * noise;
        Self { shift: Shift { index, before, after }, change, is_large }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each level is some runs at some value, with normal noise of this fraction. One run in twenty is disturbed.
    fn noisy(seed: u64, noise: f64, levels: &[(usize, f64)]) -> Vec<f64> {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut run = |level: f64| {
            let normal = (0..12).map(|_| random.f64()).sum::<f64>() - 6.0;
            level * (1.0 + noise * normal) * if random.u8(..20) == 0 { 2.0 } else { 1.0 }
        };
        levels.iter().flat_map(|&(runs, level)| vec![level; runs]).map(&mut run).collect()
    }

    fn places(values: &[f64]) -> Vec<usize> {
        find_shifts(values, || Ok::<_, ()>(())).unwrap().iter().map(|shift| shift.index).collect()
    }

    fn are_near(found: &[usize], wanted: &[usize]) -> bool {
        found.len() == wanted.len() && found.iter().zip(wanted).all(|(found, wanted)| found.abs_diff(*wanted) <= 1)
    }

    #[test]
    fn a_step_of_a_tenth_is_placed_within_one_run_and_noise_is_no_shift() {
        let is_placed = |&seed: &u64| {
            let at = 10 + 2 * seed as usize;
            are_near(&places(&noisy(seed, 0.025, &[(at, 100.0), (60 - at, 110.0)])), &[at])
        };
        assert!((0..20).filter(is_placed).count() >= 19);
        for noise in [0.01, 0.03, 0.1] {
            let flat = (0..40).filter(|seed| places(&noisy(*seed, noise, &[(60, 100.0)])).is_empty());
            assert!(flat.count() >= 38, "{noise}");
        }
    }

    #[test]
    fn small_steps_and_a_level_that_returns_are_found_in_a_long_series() {
        let levels = [(76, 100.0), (40, 104.0), (150, 108.0), (12, 140.0), (122, 108.0)];
        let found = places(&noisy(1, 0.005, &levels));
        assert!(are_near(&found, &[76, 116, 266, 278]), "{found:?}");
    }

    #[test]
    fn a_short_series_has_a_shift_only_if_both_levels_last() {
        let shift = Shift { index: 5, before: 0.0, after: 3.0 };
        assert_eq!(find_shifts(&[[0.0; 5], [3.0; 5]].concat(), || Ok::<_, ()>(())).unwrap(), [shift]);
        for values in [vec![], vec![1.0], vec![7.0; 30], [vec![1.0; 30], vec![9.0]].concat()] {
            assert_eq!(places(&values), [0; 0]);
        }
    }
}
