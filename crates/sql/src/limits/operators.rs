//! Joins and windows can work for hours without asking a scan for rows, and count only some of their memory. This has
//! them stop with their statement, and charges for the rest.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use datafusion::logical_expr::{ColumnarValue, LogicalPlan, Volatility, create_udf};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::unnest::UnnestExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use parking_lot::Mutex;

use super::watch::Watch;
use crate::error::Error;
use crate::output::written_bytes;
use crate::source::Source;

/// A window holds its rows as they came and joined into one batch, and has results for them.
const WINDOW_COPIES: usize = 3;
/// What a value takes in a column, apart from long text.
const VALUE_BYTES: usize = 16;

type Plan = Arc<dyn ExecutionPlan>;

/// A join may try billions of pairs and give none, so its condition checks that the statement goes on. It takes the
/// optimised plan, in which conditions have moved to their joins.
pub fn stop_in_join_conditions(plan: LogicalPlan, source: Arc<dyn Source>) -> Result<LogicalPlan> {
    let pass_on = move |arguments: &[ColumnarValue]| check(&*source).map(|()| arguments[0].clone());
    let unless_stopped = create_udf(
        "unless_stopped",
        vec![DataType::Boolean],
        DataType::Boolean,
        Volatility::Volatile,
        Arc::new(pass_on),
    );
    let wrap = |node| match node {
        LogicalPlan::Join(mut join) if join.filter.is_some() => {
            join.filter = join.filter.map(|condition| unless_stopped.call(vec![condition]));
            Ok(Transformed::yes(LogicalPlan::Join(join)))
        }
        other => Ok(Transformed::no(other)),
    };
    plan.transform_up_with_subqueries(wrap).data()
}

fn check(source: &dyn Source) -> Result<()> {
    Ok(source.check_is_wanted().map_err(Error::from)?)
}

/// The last rule of planning.
pub struct WatchOperators {
    pub source: Arc<dyn Source>,
    pub pool: Arc<dyn MemoryPool>,
}

impl PhysicalOptimizerRule for WatchOperators {
    fn name(&self) -> &str {
        "watch_operators"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, options: &ConfigOptions) -> Result<Plan> {
        plan.transform_up(|step| self.watch(step, options.execution.batch_size.get())).data()
    }
}

impl WatchOperators {
    fn watch(&self, step: Plan, batch_rows: usize) -> Result<Transformed<Plan>> {
        let repeats_rows = step.is::<CrossJoinExec>()
            || step.is::<HashJoinExec>()
            || step.is::<NestedLoopJoinExec>()
            || step.is::<ScalarSubqueryExec>()
            || step.is::<UnnestExec>();
        let step = if repeats_rows {
            step.map_children(|input| Ok(self.charge_for_repeats(input, batch_rows)))?.data
        } else if step.is::<WindowAggExec>() || step.is::<BoundedWindowAggExec>() {
            self.charge_for_window(step)?
        } else {
            return Ok(Transformed::no(step));
        };
        let source = self.source.clone();
        Ok(Transformed::yes(Watch::over(step, move |_| check(&*source))))
    }

    /// One row of `input` may fill a whole batch. Our tables' text is then shared, but other text and lists are copied.
    fn charge_for_repeats(&self, input: Plan, batch_rows: usize) -> Transformed<Plan> {
        let is_copied = |kind: &DataType| kind.is_nested() || matches!(kind, DataType::Utf8 | DataType::LargeUtf8);
        if !input.schema().fields().iter().any(|field| is_copied(field.data_type())) {
            return Transformed::no(input);
        }
        let memory = Mutex::new(MemoryConsumer::new("a long value that is repeated").register(&self.pool));
        Transformed::yes(Watch::over(input, move |batch| {
            let copied = batch.columns().iter().filter(|column| is_copied(column.data_type()));
            let row_bytes = copied.map(written_bytes).sum::<usize>() / batch.num_rows().max(1);
            let memory = memory.lock();
            memory.try_resize(memory.size().max(row_bytes * batch_rows))
        }))
    }

    /// Charges for the rows that have gone into the window and not yet come out.
    fn charge_for_window(&self, window: Plan) -> Result<Plan> {
        let memory = MemoryConsumer::new("a window").register(&self.pool);
        let held = Arc::new(Mutex::new(HeldRows { rows: 0, memory }));
        let watch_input = |input| {
            let held = held.clone();
            Ok(Transformed::yes(Watch::over(input, move |batch| held.lock().add(batch))))
        };
        let window = window.map_children(watch_input)?.data;
        Ok(Watch::over(window, move |batch| {
            held.lock().remove(batch.num_rows());
            Ok(())
        }))
    }
}

struct HeldRows {
    rows: usize,
    memory: MemoryReservation,
}

impl HeldRows {
    fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let values = batch.num_rows() * batch.num_columns().max(1);
        self.rows += batch.num_rows();
        self.memory
            .try_grow(WINDOW_COPIES * (values * VALUE_BYTES).max(batch.columns().iter().map(written_bytes).sum()))
    }

    fn remove(&mut self, rows: usize) {
        let row_bytes = self.memory.size() / self.rows.max(1);
        self.rows = self.rows.saturating_sub(rows);
        self.memory.resize(self.rows * row_bytes);
    }
}

impl fmt::Debug for WatchOperators {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
