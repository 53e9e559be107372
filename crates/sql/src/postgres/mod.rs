//! What the Postgres wire protocol needs of the engine: its types, its parameters, its catalog and its syntax.

mod catalog;
mod parameters;
mod rewrite;
mod rows;
pub mod settings;
mod types;
mod values;

use std::sync::OnceLock;

use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::Statement;
pub use parameters::Parameter;
pub use rows::{Column, Formats, RowEncoder, Rows};
pub use types::{Scalar, Type};

use crate::error::Result;

/// What a Postgres client wants done with a statement.
pub enum Request {
    /// Find the types of its parameters and columns. The answer has no rows.
    Describe {
        /// The types that the client gave, which may be fewer than the parameters.
        declared: Vec<Option<Type>>,
        /// Planning puts the type of every parameter here.
        parameters: OnceLock<Vec<Type>>,
    },
    Run(Vec<Parameter>),
}

impl Request {
    /// Empty until the statement has been described.
    pub fn parameter_types(&self) -> &[Type] {
        match self {
            Self::Describe { parameters, .. } => parameters.get().map_or(&[], Vec::as_slice),
            Self::Run(_) => &[],
        }
    }

    /// The size of the parameters' values, which take memory in a plan as its text does.
    pub(crate) fn value_bytes(&self) -> usize {
        let Self::Run(values) = self else { return 0 };
        values.iter().flat_map(|value| &value.bytes).map(|bytes| bytes.len()).sum()
    }

    pub(crate) async fn plan(&self, mut statement: Statement, state: &mut SessionState) -> Result<LogicalPlan> {
        catalog::add_functions(state)?;
        if rewrite::rewrite(&mut statement, state).reads_catalog {
            catalog::add_tables(state)?;
        }
        match self {
            Self::Run(values) => parameters::plan_with_values(statement, values, state).await,
            Self::Describe { declared, parameters } => {
                let types = parameters::infer_types(&statement, declared, state).await?;
                parameters::plan_with_types(statement, parameters.get_or_init(|| types), state).await
            }
        }
    }
}
