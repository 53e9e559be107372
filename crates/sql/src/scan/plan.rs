//! The step of a plan that reads a table. Each partition is a thread, and they take their work from one queue.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fmt, io};

use datafusion::common::config::ConfigOptions;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, apply_expression_roots};
use datafusion::physical_plan::filter_pushdown::{ChildPushdownResult, FilterPushdownPhase, FilterPushdownPropagation};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::stream::{RecordBatchReceiverStream, RecordBatchStreamAdapter};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
};
use futures_util::{StreamExt, stream};
use itertools::Itertools;

use super::filters::Filters;
use super::queue::Queue;
use super::tasks::{Scan, Task, Worker};
use crate::error::Error;

pub struct ScanPlan {
    table_name: &'static str,
    scan: Arc<Scan>,
    filters: Arc<Filters>,
    properties: Arc<PlanProperties>,
    queue: Arc<Queue<Task>>,
    /// Whether each partition has been run.
    started: Vec<AtomicBool>,
    metrics: ExecutionPlanMetricsSet,
}

impl ScanPlan {
    pub fn new(
        table_name: &'static str,
        scan: Arc<Scan>,
        partitions: usize,
        conditions: Vec<Arc<dyn PhysicalExpr>>,
    ) -> Self {
        let equivalences = EquivalenceProperties::new(scan.schema.clone());
        let partitioning = Partitioning::UnknownPartitioning(partitions);
        let properties =
            PlanProperties::new(equivalences, partitioning, EmissionType::Incremental, Boundedness::Bounded);
        Self {
            table_name,
            filters: Arc::new(Filters::new(scan.schema.clone(), conditions)),
            scan,
            properties: Arc::new(properties),
            queue: Arc::new(Queue::new(Task::FIRST)),
            started: (0..partitions).map(|_| false.into()).collect(),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    /// A copy that has not been run.
    fn with_conditions(&self, conditions: Vec<Arc<dyn PhysicalExpr>>) -> Arc<dyn ExecutionPlan> {
        Arc::new(Self::new(self.table_name, self.scan.clone(), self.started.len(), conditions))
    }
}

impl ExecutionPlan for ScanPlan {
    fn name(&self) -> &str {
        "Scan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    /// A recursive query runs its scans again for each step.
    fn reset_state(self: Arc<Self>) -> Result<Arc<dyn ExecutionPlan>> {
        self.scan.sessions.note_read_again();
        // What a join learnt in the previous step does not hold for the next.
        Ok(self.with_conditions(self.filters.fixed_conditions()))
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(&self.filters.conditions, visit)
    }

    /// The conditions only rule out sessions and blocks, so the steps above still test each row.
    fn handle_child_pushdown_result(
        &self,
        _: FilterPushdownPhase,
        offered: ChildPushdownResult,
        _: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn ExecutionPlan>>> {
        let known = &self.filters.conditions;
        let new = offered.parent_filters.iter().map(|offer| &offer.filter).filter(|offer| !known.contains(offer));
        let plan = self.with_conditions(known.iter().chain(new).cloned().collect());
        Ok(FilterPushdownPropagation::all_unsupported(offered).with_updated_node(plan))
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let rows = Precision::Inexact(self.scan.table.usual_rows());
        Ok(Arc::new(Statistics::new_unknown(&self.scan.schema).with_num_rows(rows)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        if self.started[partition].swap(true, Ordering::Relaxed) {
            return internal_err!("a scan was run twice, and would lack the rows that it gave the first time");
        }
        let count = |name| MetricBuilder::new(&self.metrics).counter(name, partition);
        let worker = Worker {
            scan: self.scan.clone(),
            filters: self.filters.clone(),
            sessions_listed: count("sessions_listed"),
            sessions_opened: count("sessions_opened"),
            blocks_read: count("blocks_read"),
            blocks_skipped: count("blocks_skipped"),
        };
        let queue = self.queue.clone();
        let batch_rows = context.session_config().batch_size();
        let mut batches = RecordBatchReceiverStream::builder(self.schema(), 1);
        let sender = batches.tx();
        let work = move || {
            let mut deliver = |batch| sender.blocking_send(Ok(batch)).map_err(|_| io::ErrorKind::BrokenPipe.into());
            match worker.run(&queue, batch_rows, &mut deliver) {
                // A step above, such as a limit, has had enough.
                Err(_) if sender.is_closed() => Ok(()),
                outcome => Ok(outcome.map_err(Error::from)?),
            }
        };
        // The thread starts only when rows are asked for. By then a join has said which sessions it needs.
        let start = async move {
            batches.spawn_blocking(work);
            batches.build()
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream::once(start).flatten())))
    }
}

impl DisplayAs for ScanPlan {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let columns = self.scan.schema.fields().iter().map(|field| field.name()).join(", ");
        let conditions = self.filters.conditions.iter().join(", ");
        write!(f, "Scan: table={}, columns=[{columns}], conditions=[{conditions}]", self.table_name)
    }
}

impl fmt::Debug for ScanPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}
