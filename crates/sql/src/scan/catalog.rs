//! The tables as the planner sees them.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList, MemorySchemaProvider,
    SchemaProvider, Session, TableProvider,
};
use datafusion::common::Result;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;

use super::plan::ScanPlan;
use super::tasks::{Scan, Sessions};
use super::wanted_sessions::wanted_by;
use crate::error::Error;
use crate::source::Source;
use crate::tables::Table;

pub const CATALOG: &str = "tracedock";
pub const SCHEMA: &str = "public";

/// The tables of one statement.
pub fn catalogs(source: Arc<dyn Source>) -> Result<Arc<dyn CatalogProviderList>> {
    let sessions = Arc::new(Sessions::new(source));
    let schema = MemorySchemaProvider::new();
    for (name, table) in Table::all() {
        let provider = Provider { name, table, schema: table.schema(), sessions: sessions.clone() };
        schema.register_table(name.to_owned(), Arc::new(provider))?;
    }
    let catalog = MemoryCatalogProvider::new();
    catalog.register_schema(SCHEMA, Arc::new(schema))?;
    let catalogs = MemoryCatalogProviderList::new();
    catalogs.register_catalog(CATALOG.to_owned(), Arc::new(catalog));
    Ok(Arc::new(catalogs))
}

/// Adds the names of the tables to an error that says one was not found.
pub fn name_the_tables(mut error: Error) -> Error {
    let missing = error.message.strip_prefix("table '").and_then(|rest| rest.strip_suffix("' not found"));
    if let Some(missing) = missing.map(|name| name.trim_start_matches(&format!("{CATALOG}.{SCHEMA}."))) {
        let names = Table::all().map(|(name, _)| name).sorted().join(", ");
        error.message = format!("there is no table {missing:?}; choose from: {names}");
    }
    error
}

struct Provider {
    name: &'static str,
    table: Table,
    schema: SchemaRef,
    sessions: Arc<Sessions>,
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// Only conditions on `sessions` are taken here. [`ScanPlan`] gets all of them later, with those that joins add.
    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        use TableProviderFilterPushDown::{Inexact, Unsupported};
        Ok(vec![if self.table == Table::Sessions { Inexact } else { Unsupported }; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let positions = projection.map_or_else(|| (0..self.schema.fields().len()).collect(), <[usize]>::to_vec);
        let schema = Arc::new(self.schema.project(&positions)?);
        let scan = Scan::new(self.sessions.clone(), self.table, schema, positions, wanted_by(filters));
        Ok(Arc::new(ScanPlan::new(self.name, Arc::new(scan), state.config().target_partitions(), Vec::new())))
    }
}
