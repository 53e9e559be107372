//! Our own functions, and the rewrite that makes DataFusion's safe.

mod attribute;
mod bounded;
mod mixed_types;
mod overflow;
mod percentile;

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;
pub use mixed_types::refuse_mixed_types;

pub fn register(state: &mut SessionState) -> Result<()> {
    // It has the fault that `percentile` describes.
    state.deregister_udaf("approx_percentile_cont_with_weight")?;
    for function in percentile::Percentile::both() {
        state.register_udaf(Arc::new(function.into()))?;
    }
    state.register_udf(Arc::new(attribute::Attribute::new().into())).map(drop)
}

/// Makes integers fail where they would wrap around, and charges functions for the text and lists that they build. It
/// runs once every expression has its type.
#[derive(Debug)]
pub struct SafeExpressions {
    pub pool: Arc<dyn MemoryPool>,
}

impl AnalyzerRule for SafeExpressions {
    fn name(&self) -> &str {
        "safe_expressions"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        plan.transform_up_with_subqueries(|node| self.rewrite_node(node)).data()
    }
}

impl SafeExpressions {
    fn rewrite_node(&self, node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        let inputs = merge_schema(&node.inputs());
        let names = NamePreserver::new(&node);
        let rewrite_column = |expression: Expr| {
            let name = names.save(&expression);
            let rewritten = expression.transform_up(|part| self.rewrite(part, &inputs))?;
            Ok(rewritten.update_data(|expression| name.restore(expression)))
        };
        let node = node.map_expressions(|expression| match expression {
            Expr::GroupingSet(_) => expression.map_children(rewrite_column),
            _ => rewrite_column(expression),
        })?;
        node.transform_data(overflow::check_sums)
    }

    fn rewrite(&self, expression: Expr, inputs: &DFSchema) -> Result<Transformed<Expr>> {
        overflow::check_arithmetic(expression, inputs).transform_data(|it| Ok(bounded::bound(it, &self.pool)))
    }
}
