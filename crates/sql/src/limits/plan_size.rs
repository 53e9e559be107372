//! Finds the small plans that the optimiser, or a batch of rows, would make huge.

use std::collections::HashMap;

use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::error::Error;

/// The most terms of one expression, once the optimiser has written it out.
const MAX_TERMS: usize = 100_000;
/// Four times DataFusion's default. An aggregate such as a percentile has a cost for each group in each batch.
const MAX_BATCH_ROWS: usize = 1 << 15;
/// A batch has one row for each so many bytes of the statement's memory, since a merge of files holds dozens of batches.
const MEMORY_PER_BATCH_ROW: usize = 16 << 10;
/// For a statement that gathers lists or text and may then repeat them.
const GATHERING_BATCH_ROWS: usize = 1 << 10;
/// The most that the constants of a plan may take when each is repeated for every row of a batch.
const REPEATED_CONSTANT_BYTES: usize = 16 << 20;

/// The number of terms that each column stands for, by its name.
type Terms = HashMap<String, usize>;

/// The optimiser copies the operand of `BETWEEN` and the arguments of `coalesce`, and puts the definitions of columns
/// into the conditions that it moves. Each can double an expression at every level of nesting.
pub fn check_plan_size(plan: &LogicalPlan) -> Result<()> {
    terms_of_columns(plan).map(drop)
}

fn terms_of_columns(plan: &LogicalPlan) -> Result<Terms> {
    plan.apply_subqueries(|subquery| check_plan_size(subquery).map(|()| TreeNodeRecursion::Continue))?;
    let mut columns = Terms::new();
    for input in plan.inputs() {
        for (name, terms) in terms_of_columns(input)? {
            let most = columns.entry(name).or_default();
            *most = terms.max(*most);
        }
    }
    let is_moved = matches!(plan, LogicalPlan::Filter(_) | LogicalPlan::Join(_));
    let undefined = Terms::new();
    plan.apply_expressions(|expression| {
        if terms(expression, if is_moved { &columns } else { &undefined }) > MAX_TERMS {
            let message = format!("an expression has more than {MAX_TERMS} terms once its parts are written out");
            return Err(Error::invalid(message).into());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    let LogicalPlan::Projection(projection) = plan else { return Ok(columns) };
    let defined = projection.schema.fields().iter().zip(&projection.expr);
    Ok(defined.map(|(field, expression)| (field.name().clone(), terms(expression, &columns))).collect())
}

fn terms(expression: &Expr, columns: &Terms) -> usize {
    let copies = match expression {
        Expr::Column(column) => return columns.get(&column.name).copied().unwrap_or(1),
        Expr::Between(_) => 2,
        Expr::InList(list) if list.list.len() <= 3 => 3,
        Expr::ScalarFunction(call) if matches!(call.name(), "coalesce" | "nvl") => 2,
        _ => 1,
    };
    let mut sum = 1usize;
    let add = |child: &Expr| {
        sum = sum.saturating_add(terms(child, columns));
        Ok(TreeNodeRecursion::Continue)
    };
    expression.apply_children(add).expect("adding cannot fail");
    sum.saturating_mul(copies)
}

/// How many rows a batch may have. A constant is copied for each, so long constants call for few.
pub fn batch_rows(plan: &LogicalPlan, max_bytes: usize) -> Result<usize> {
    let mut bytes = 1;
    let mut most_rows = MAX_BATCH_ROWS;
    let mut add = |expression: &Expr| {
        Ok(match expression {
            // The values of such a list are only looked up.
            Expr::InList(list) if list.list.iter().all(|value| matches!(value, Expr::Literal(..))) => {
                TreeNodeRecursion::Jump
            }
            Expr::AggregateFunction(call) if matches!(call.func.name(), "array_agg" | "string_agg") => {
                most_rows = GATHERING_BATCH_ROWS;
                TreeNodeRecursion::Continue
            }
            Expr::Literal(value, _) => {
                bytes += (value.size() - size_of_val(value)).max(size_of::<i64>());
                TreeNodeRecursion::Continue
            }
            _ => TreeNodeRecursion::Continue,
        })
    };
    plan.apply_with_subqueries(|node| match node {
        LogicalPlan::Values(_) => Ok(TreeNodeRecursion::Continue),
        node => node.apply_expressions(|expression| expression.apply(&mut add)),
    })?;
    Ok((REPEATED_CONSTANT_BYTES / bytes).min(max_bytes / MEMORY_PER_BATCH_ROW).clamp(1, most_rows))
}
