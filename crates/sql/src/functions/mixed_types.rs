//! Refuses a `CASE` or a `UNION` that gives both numbers and text. DataFusion would turn the numbers into text, after
//! which `'98'` is greater than `'2000'`. A parameter whose type is left open is text too.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};

use crate::error::Error;

/// It must see the plan before the analyser has added its casts.
pub fn refuse_mixed_types(plan: &LogicalPlan) -> Result<()> {
    let check_node = |node: &LogicalPlan| {
        if let LogicalPlan::Union(union) = node {
            for column in 0..union.schema.fields().len() {
                let fields = union.inputs.iter().filter_map(|input| input.schema().fields().get(column));
                check("a column of a UNION", fields.map(|field| field.data_type().clone()))?;
            }
        }
        let inputs = merge_schema(&node.inputs());
        let check_case = |expression: &Expr| {
            let Expr::Case(case) = expression else { return Ok(TreeNodeRecursion::Continue) };
            let results = case.when_then_expr.iter().map(|(_, result)| result).chain(&case.else_expr);
            check("a CASE", results.filter_map(|result| result.get_type(&inputs).ok()))
        };
        node.apply_expressions(|expression| expression.apply(check_case))
    };
    plan.apply_with_subqueries(check_node).map(drop)
}

fn check(what: &str, types: impl Iterator<Item = DataType>) -> Result<TreeNodeRecursion> {
    let types = Vec::from_iter(types);
    if types.iter().any(DataType::is_numeric) && types.iter().any(DataType::is_string) {
        return Err(Error::invalid(format!("{what} has both numbers and text; cast the one to the other")).into());
    }
    Ok(TreeNodeRecursion::Continue)
}
