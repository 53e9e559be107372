//! `approx_percentile_cont` and `approx_median`, within 1% of the exact value.
//!
//! DataFusion's own bound the error in rank and not in value. On durations, whose tail is long, their p99 can be four
//! times too high. These count the values in buckets, as a session's summary does.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array, ListArray};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::format_state_name;
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility};
use datafusion::physical_expr::expressions::Literal;
use foldhash::HashMap;
use itertools::Itertools;

/// The values of a bucket share their sign, their exponent and seven bits more, so they differ by under 0.8%.
const DROPPED_BITS: u32 = f64::MANTISSA_DIGITS - 1 - 7;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Percentile {
    name: &'static str,
    signature: Signature,
}

impl Percentile {
    pub fn both() -> [Self; 2] {
        let taking = |numbers| Signature::exact(vec![DataType::Float64; numbers], Volatility::Immutable);
        [
            Self { name: "approx_percentile_cont", signature: taking(2) },
            Self { name: "approx_median", signature: taking(1) },
        ]
    }

    fn histograms(&self, call: &AccumulatorArgs) -> Result<Histograms> {
        let fraction = match call.exprs.get(1).map(|it| it.downcast_ref::<Literal>().map(Literal::value)) {
            None => 0.5,
            Some(Some(ScalarValue::Float64(Some(fraction @ 0.0..=1.0)))) => *fraction,
            Some(_) => return plan_err!("the fraction of {} must be a constant from 0 to 1", self.name),
        };
        if call.is_distinct {
            return plan_err!("{} does not take DISTINCT", self.name);
        }
        // `WITHIN GROUP (ORDER BY x DESC)` counts from the top.
        let is_descending = call.order_bys.first().is_some_and(|order| order.options.descending);
        Ok(Histograms::new(if is_descending { 1.0 - fraction } else { fraction }))
    }
}

impl AggregateUDFImpl for Percentile {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn supports_within_group_clause(&self) -> bool {
        true
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let number = Field::new_list_field(DataType::Float64, true);
        Ok(vec![Field::new_list(format_state_name(call.name, "buckets"), number, true).into()])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(OneGroup(self.histograms(&call)?)))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(self.histograms(&call)?))
    }
}

/// The count is a float because a bucket travels between the steps of a plan as three of them.
#[derive(Clone, Copy)]
struct Bucket {
    least: f64,
    greatest: f64,
    count: f64,
}

#[derive(Default)]
struct Histogram(HashMap<u32, Bucket>);

impl Histogram {
    #[inline]
    fn add(&mut self, more: Bucket) {
        let bucket =
            self.0.entry((more.least.to_bits() >> DROPPED_BITS) as u32).or_insert(Bucket { count: 0.0, ..more });
        bucket.least = bucket.least.min(more.least);
        bucket.greatest = bucket.greatest.max(more.greatest);
        bucket.count += more.count;
    }

    fn weight(&self) -> usize {
        self.0.capacity() * (size_of::<(u32, Bucket)>() + 1)
    }

    /// Between two ranks it interpolates, as `percentile_cont` does. A bucket's values are taken to be evenly spread.
    fn percentile(&self, fraction: f64) -> Option<f64> {
        let buckets = self.0.values().sorted_by(|a, b| a.least.total_cmp(&b.least)).collect_vec();
        let value_at = |mut rank: f64| {
            for Bucket { least, greatest, count } in &buckets {
                if rank < *count {
                    return Some(between(*least, *greatest, rank / (count - 1.0).max(1.0)));
                }
                rank -= count;
            }
            None
        };
        let rank = fraction * (buckets.iter().map(|bucket| bucket.count).sum::<f64>() - 1.0);
        Some(between(value_at(rank.floor())?, value_at(rank.ceil())?, rank.fract()))
    }
}

fn between(low: f64, high: f64, part: f64) -> f64 {
    // The difference of two equal infinities is not a number.
    if low == high { low } else { low + (high - low) * part }
}

/// A histogram for each group.
struct Histograms {
    fraction: f64,
    groups: Vec<Histogram>,
    /// The sum of their weights.
    bytes: usize,
}

impl Histograms {
    fn new(fraction: f64) -> Self {
        Self { fraction, groups: Vec::new(), bytes: 0 }
    }

    #[inline]
    fn add(&mut self, group: usize, bucket: Bucket) {
        let histogram = &mut self.groups[group];
        let before = histogram.weight();
        histogram.add(bucket);
        self.bytes += histogram.weight() - before;
    }

    fn take(&mut self, groups: EmitTo) -> Vec<Histogram> {
        let taken = groups.take_needed(&mut self.groups);
        self.bytes -= taken.iter().map(Histogram::weight).sum::<usize>();
        taken
    }
}

/// For each row the bucket of its value alone, unless it is null or filtered out.
fn buckets_of<'a>(values: &'a ArrayRef, filter: Option<&'a BooleanArray>) -> impl Iterator<Item = Option<Bucket>> {
    let is_wanted = move |row| filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row));
    let bucket = |value| Bucket { least: value, greatest: value, count: 1.0 };
    let values = values.as_primitive::<Float64Type>().iter().enumerate();
    values.map(move |(row, value)| value.filter(|_| is_wanted(row)).map(bucket))
}

fn state_of(groups: impl Iterator<Item = impl IntoIterator<Item = Bucket>>) -> Vec<ArrayRef> {
    let numbers = |bucket: Bucket| [bucket.least, bucket.greatest, bucket.count].map(Some);
    let lists = groups.map(|buckets| Some(buckets.into_iter().flat_map(numbers)));
    vec![Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(lists))]
}

impl GroupsAccumulator for Histograms {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.groups.resize_with(group_count, Histogram::default);
        for (bucket, group) in buckets_of(&values[0], filter).zip(groups) {
            bucket.into_iter().for_each(|bucket| self.add(*group, bucket));
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.groups.resize_with(group_count, Histogram::default);
        for (numbers, group) in states[0].as_list::<i32>().iter().zip(groups) {
            let numbers = numbers.iter().flat_map(|numbers| numbers.as_primitive::<Float64Type>().values());
            numbers
                .copied()
                .tuples()
                .for_each(|(least, greatest, count)| self.add(*group, Bucket { least, greatest, count }));
        }
        Ok(())
    }

    fn evaluate(&mut self, groups: EmitTo) -> Result<ArrayRef> {
        Ok(Arc::new(Float64Array::from_iter(self.take(groups).iter().map(|group| group.percentile(self.fraction)))))
    }

    fn state(&mut self, groups: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(state_of(self.take(groups).into_iter().map(|group| group.0.into_values())))
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        Ok(state_of(buckets_of(&values[0], filter)))
    }

    fn size(&self) -> usize {
        self.groups.capacity() * size_of::<Histogram>() + self.bytes
    }
}

/// For a statement with no `GROUP BY`, and for a window, which asks for the value again after each row.
struct OneGroup(Histograms);

impl std::fmt::Debug for OneGroup {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "percentile {}", self.0.fraction)
    }
}

impl Accumulator for OneGroup {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.0.update_batch(values, &vec![0; values[0].len()], None, 1)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.0.merge_batch(states, &vec![0; states[0].len()], 1)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.0.groups.first().and_then(|group| group.percentile(self.0.fraction)).into())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let buckets = self.0.groups.iter().flat_map(|group| group.0.values().copied());
        Ok(vec![ScalarValue::try_from_array(&state_of(std::iter::once(buckets))[0], 0)?])
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.0.size()
    }
}
