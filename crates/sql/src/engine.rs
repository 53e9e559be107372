//! Plans a statement and runs it.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::config::ConfigNonZeroUsize;
use datafusion::execution::disk_manager::DiskManagerBuilder;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{EmptyRecordBatchStream, execute_stream};
use datafusion::prelude::{SQLOptions, SessionConfig};
use futures_util::StreamExt;
use tokio::runtime::Handle;

use crate::error::{Error, ErrorKind, Result};
use crate::functions::{self, SafeExpressions};
use crate::limits::{
    MAX_NESTING, SpillFiles, StatementPool, WatchOperators, batch_rows, check_plan_size, stop_in_join_conditions,
};
use crate::output::{Pieces, plain_schema};
use crate::source::{Memory, Source};
use crate::statement::{self, PLANNING_BYTES_PER_BYTE};
use crate::tables::UTC;
use crate::{postgres, scan};

/// A statement uses fewer cores than the machine has if each would get less memory than this.
const PARTITION_BYTES: usize = 48 << 20;

/// A merge of files takes all the memory that it can get, which would leave none for that of another partition.
const MAX_MERGED_FILES: usize = 16;
/// A join tells a scan the keys that it found only if their buffer is this small. It has room for a whole batch, however
/// few they are.
const MAX_LISTED_KEY_BYTES: usize = 4 << 20;

/// A statement, and how it was asked for.
#[derive(Clone)]
pub struct Request {
    pub text: Arc<str>,
    /// `None` unless it came over the Postgres protocol.
    pub postgres: Option<Arc<postgres::Request>>,
}

impl From<Arc<str>> for Request {
    fn from(text: Arc<str>) -> Self {
        Self { text, postgres: None }
    }
}

/// The rows of a running statement. Dropping it stops the statement.
pub struct Answer {
    schema: SchemaRef,
    batches: SendableRecordBatchStream,
    pieces: Pieces,
    _plan_memory: Box<dyn Memory>,
}

impl Answer {
    pub async fn start(request: Request, source: Arc<dyn Source>) -> Result<Self> {
        let start = move || Handle::current().block_on(Self::plan(&request, source));
        let failed = |error| Error::new(ErrorKind::Internal, format!("planning failed: {error}"));
        tokio::task::spawn_blocking(start).await.map_err(failed)?
    }

    async fn plan(Request { text, postgres }: &Request, source: Arc<dyn Source>) -> Result<Self> {
        let mut plan_memory = source.memory();
        let bytes = text.len() + postgres.as_ref().map_or(0, |request| request.value_bytes());
        plan_memory.resize((bytes * PLANNING_BYTES_PER_BYTE).min(source.max_bytes() / 4))?;
        let statement = statement::parse(text)?;
        let mut state = new_state(source.clone())?;
        let plan = match postgres {
            Some(request) => request.plan(statement, &mut state).await,
            None => state.statement_to_plan(statement).await.map_err(Error::from),
        };
        let plan = plan.map_err(scan::name_the_tables)?;
        check_is_read_only(&plan)?;
        check_plan_size(&plan)?;
        functions::refuse_mixed_types(&plan)?;
        if let Some(postgres::Request::Describe { .. }) = postgres.as_deref() {
            // The types of the columns are final once the analyser has added its casts.
            let plan = state.analyzer().execute_and_check(plan, state.config_options(), |_, _| {})?;
            let schema = plain_schema(plan.schema().as_arrow());
            let batches = Box::pin(EmptyRecordBatchStream::new(schema.clone()));
            return Ok(Self { schema, batches, pieces: Pieces::default(), _plan_memory: plan_memory });
        }

        // This fixes the time that `now()` gives.
        state.mark_start_execution();
        let plan = stop_in_join_conditions(state.optimize(&plan)?, source.clone())?;
        let batch_rows = batch_rows(&plan, source.max_bytes())?;
        state.config_mut().options_mut().execution.batch_size = ConfigNonZeroUsize::try_new(batch_rows)?;
        let plan = state.query_planner().create_physical_plan(&plan, &state).await?;
        let batches = execute_stream(plan, state.task_ctx())?;
        let schema = plain_schema(&batches.schema());
        Ok(Self { schema, batches, pieces: Pieces::default(), _plan_memory: plan_memory })
    }

    /// The columns, each with a name of its own.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The next rows, which take about a megabyte at most unless one row takes more.
    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(piece) = self.pieces.next(&self.schema)? {
                return Ok(Some(piece));
            }
            let Some(batch) = self.batches.next().await else { return Ok(None) };
            self.pieces = Pieces::of(batch?);
        }
    }
}

/// The parser has let through only queries, but one can hold a change, as `SELECT ... INTO` does.
fn check_is_read_only(plan: &LogicalPlan) -> Result<()> {
    let read_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
    read_only.verify_plan(plan).map_err(|_| statement::not_a_query())
}

/// Statements share nothing, so none can see what another may.
fn new_state(source: Arc<dyn Source>) -> Result<SessionState> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let partitions = cores.min(source.max_bytes() / PARTITION_BYTES).max(1);
    let mut config = SessionConfig::new()
        .with_information_schema(true)
        .with_create_default_catalog_and_schema(false)
        .with_default_catalog_and_schema(scan::CATALOG, scan::SCHEMA)
        .with_target_partitions(partitions);
    let options = config.options_mut();
    options.sql_parser.collect_spans = true;
    options.sql_parser.recursion_limit = ConfigNonZeroUsize::try_new(MAX_NESTING)?;
    // Null means unknown, so an open span must not come first among the slowest.
    options.sql_parser.default_null_ordering = "nulls_last".to_owned();
    // Without a zone, `timestamptz` is taken for `timestamp`, and `now()` gives the latter.
    options.set("datafusion.execution.time_zone", UTC)?;
    options.optimizer.hash_join_inlist_pushdown_max_size = MAX_LISTED_KEY_BYTES;
    let sort_bytes = &mut options.execution.sort_spill_reservation_bytes;
    *sort_bytes = (*sort_bytes).min(source.max_bytes() / (16 * partitions));

    let pool: Arc<dyn MemoryPool> = Arc::new(StatementPool::new(&*source));
    let disk = DiskManagerBuilder::default()
        .with_temp_file_factory(Arc::new(SpillFiles(source.clone())))
        .with_max_spill_merge_fan_in(MAX_MERGED_FILES);
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool.clone()).with_disk_manager_builder(disk);
    let mut state = SessionStateBuilder::new_with_default_features()
        .with_config(config)
        .with_runtime_env(runtime.build_arc()?)
        .with_file_formats(Vec::new())
        .with_table_factories(Default::default())
        .with_analyzer_rule(Arc::new(SafeExpressions { pool: pool.clone() }))
        .with_physical_optimizer_rule(Arc::new(WatchOperators { source: source.clone(), pool }))
        .with_catalog_list(scan::catalogs(source)?)
        .build();
    functions::register(&mut state)?;
    Ok(state)
}
