//! Rules out the sessions and blocks in which no row can meet a statement's conditions.
//!
//! Some conditions narrow while the statement runs: a join gives the ids that it found, and `ORDER BY ... LIMIT` the
//! least value that can still get in. A condition that cannot be worked out rules out nothing.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, new_null_array};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, ScalarValue};
use datafusion::physical_expr::utils::{Guarantee, LiteralGuarantee, collect_columns};
use datafusion::physical_expr::{DynamicFilterTracking, PhysicalExpr, conjunction, split_conjunction};
use datafusion::physical_expr_common::physical_expr::{is_volatile, snapshot_generation, snapshot_physical_expr};
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};
use parking_lot::Mutex;
use tracedock_blocks::{BlockInfo, NO_POSITION};
use tracedock_model::{Catalog, Kind, Row, Session, SessionId};

use crate::tables::rows::{Columns, batch};

/// With more ids than this, listing every session is faster than looking each one up.
const MAX_IDS: usize = 200;

type Condition = Arc<dyn PhysicalExpr>;

pub struct Filters {
    schema: SchemaRef,
    pub conditions: Vec<Condition>,
    /// The conditions as they last stood, and a number that changes when they do.
    current: Mutex<Option<(u64, Arc<Current>)>>,
}

struct Current {
    /// A row must meet all of them.
    parts: Vec<Condition>,
    on_bounds: Option<PruningPredicate>,
}

impl Filters {
    pub fn new(schema: SchemaRef, conditions: Vec<Condition>) -> Self {
        Self { schema, conditions, current: Mutex::default() }
    }

    /// Those that do not change while the statement runs.
    pub fn fixed_conditions(&self) -> Vec<Condition> {
        self.conditions.iter().filter(|condition| !is_dynamic(condition)).cloned().collect()
    }

    pub fn can_narrow(&self) -> bool {
        self.conditions.iter().any(is_dynamic)
    }

    fn current(&self) -> Arc<Current> {
        let generation = self.conditions.iter().map(snapshot_generation).fold(0, u64::wrapping_add);
        let mut kept = self.current.lock();
        if let Some((_, current)) = kept.as_ref().filter(|(kept, _)| *kept == generation) {
            return current.clone();
        }
        let snapshots = self.conditions.iter().filter_map(|condition| snapshot_physical_expr(condition.clone()).ok());
        let parts = snapshots.flat_map(|snapshot| Vec::from_iter(split_conjunction(&snapshot).into_iter().cloned()));
        let parts: Vec<_> = parts.filter(|part| !is_volatile(part)).collect();
        let is_bounded =
            |part: &&Condition| collect_columns(part).iter().any(|it| Bounds::COLUMNS.contains(&it.name()));
        let bounded = conjunction(parts.iter().filter(is_bounded).cloned());
        let on_bounds = PruningPredicateBuilder::new().with_file_schema(self.schema.clone()).try_build(bounded).ok();
        let current = Current { parts, on_bounds: on_bounds.filter(|predicate| !predicate.always_true()) };
        kept.insert((generation, Arc::new(current))).1.clone()
    }

    /// The only ids that can match, if the conditions name a few.
    pub fn only_ids(&self, id_column: &str) -> Option<Vec<SessionId>> {
        let guarantees = LiteralGuarantee::analyze(&conjunction(self.current().parts.iter().cloned()));
        let lists = guarantees.iter().filter(|it| it.column.name == id_column && it.guarantee == Guarantee::In);
        let shortest =
            lists.map(|list| &list.literals).min_by_key(|ids| ids.len()).filter(|ids| ids.len() <= MAX_IDS)?;
        let texts: Option<Vec<_>> = shortest.iter().map(ScalarValue::try_as_str).collect();
        Some(texts?.into_iter().filter_map(|text| text?.parse().ok()).collect())
    }

    pub fn keep_sessions(&self, id_column: &'static str, sessions: &mut Vec<Session>) {
        let row_of = |id: String| {
            let mut row = Row::default();
            row.text(id_column, id);
            row
        };
        let rows = sessions.iter().map(|session| row_of(session.id.to_string()));
        if let Some(may_match) = self.test(row_of(String::new()), rows) {
            retain(sessions, may_match);
        }
    }

    pub fn keep_blocks_on_tracks(&self, catalog: &Catalog, blocks: &mut Vec<BlockInfo>) {
        let row_of = |track| {
            let mut row = Row::default();
            row.track(catalog, track);
            row
        };
        let tracks = std::iter::once(None).chain(catalog.tracks().map(|(id, _)| Some(id)));
        let Some(may_match) = self.test(row_of(None), tracks.map(row_of)) else { return };
        // The index gives -1 for an event that is on no track.
        let tracks: Vec<i64> = (-1..).zip(may_match).filter(|(_, may_match)| *may_match).map(|(id, _)| id).collect();
        blocks.retain(|block| {
            let first = tracks.partition_point(|track| *track < block.first_track);
            tracks.get(first).is_some_and(|track| *track <= block.last_track)
        });
    }

    pub fn keep_blocks_within_bounds(&self, kind: Kind, blocks: &mut Vec<BlockInfo>) {
        let current = self.current();
        if let Some(Ok(may_match)) = current.on_bounds.as_ref().map(|it| it.prune(&Bounds { kind, blocks })) {
            retain(blocks, may_match);
        }
    }

    /// Whether each row meets the conditions that need no other columns than it has. `None` if there are none.
    fn test<'a>(&self, blank: Row, rows: impl Iterator<Item = Row<'a>>) -> Option<Vec<bool>> {
        let current = self.current();
        let is_known = |name: &str| blank.cells.iter().any(|(known, _)| *known == name);
        let is_decided = |part: &&Condition| collect_columns(part).iter().all(|column| is_known(column.name()));
        let condition = current.parts.iter().filter(is_decided).cloned().reduce(|a, b| conjunction([a, b]))?;
        let mut known = Columns::like(&blank);
        rows.for_each(|row| known.add(&row));
        let rows = self.with_other_columns_null(&known.take());
        let outcome = condition.evaluate(&rows).ok()?.into_array(rows.num_rows()).ok()?;
        Some(outcome.as_boolean_opt()?.iter().map(|holds| holds == Some(true)).collect())
    }

    fn with_other_columns_null(&self, known: &RecordBatch) -> RecordBatch {
        let columns = self.schema.fields().iter().map(|field| {
            let null = || new_null_array(field.data_type(), known.num_rows());
            known.column_by_name(field.name()).cloned().unwrap_or_else(null)
        });
        batch(&self.schema, columns.collect(), known.num_rows())
    }
}

fn is_dynamic(condition: &Condition) -> bool {
    DynamicFilterTracking::classify(condition).contains_dynamic_filter()
}

fn retain<T>(items: &mut Vec<T>, keeps: Vec<bool>) {
    let mut keeps = keeps.into_iter();
    items.retain(|_| keeps.next() != Some(false));
}

/// What the index says about the values in some blocks.
struct Bounds<'a> {
    kind: Kind,
    blocks: &'a [BlockInfo],
}

impl Bounds<'_> {
    const COLUMNS: [&'static str; 6] = ["start_ns", "time_ns", "from_ns", "to_ns", "duration_ns", "index"];

    fn each(&self, bound: fn(&BlockInfo) -> i64) -> Option<ArrayRef> {
        let bounds = self.blocks.iter().map(|block| Some(bound(block)).filter(|bound| *bound != NO_POSITION));
        Some(Arc::new(Int64Array::from_iter(bounds)))
    }
}

impl PruningStatistics for Bounds<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        match (column.name(), self.kind) {
            // The position of a step is its index.
            ("time_ns", Kind::Step) => None,
            ("start_ns" | "time_ns" | "from_ns" | "to_ns" | "index", _) => self.each(|block| block.first_position),
            _ => None,
        }
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        match (column.name(), self.kind) {
            ("time_ns", Kind::Step) | ("from_ns" | "to_ns", _) => self.each(|block| block.end_ns),
            ("start_ns" | "time_ns" | "index", _) => self.each(|block| block.last_position),
            ("duration_ns", _) => self.each(|block| block.max_duration_ns),
            _ => None,
        }
    }

    fn num_containers(&self) -> usize {
        self.blocks.len()
    }

    fn null_counts(&self, _: &Column) -> Option<ArrayRef> {
        None
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        None
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
