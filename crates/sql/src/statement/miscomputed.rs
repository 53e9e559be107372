//! Refuses what DataFusion accepts and then answers wrongly, or otherwise than Postgres would.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, JoinConstraint, JoinOperator, Query, Select, SetExpr, SetOperator, SetQuantifier, Statement,
    TableFactor, TableWithJoins, Visit, Visitor,
};

use crate::error::{Error, Result};

pub fn refuse(statement: &Statement) -> Result<()> {
    statement.visit(&mut Finder).break_value().map_or(Ok(()), |message| Err(Error::invalid(message)))
}

type Found = ControlFlow<&'static str>;

struct Finder;

/// The shared column would be that of the left side, and so null in the rows that only the right side has.
fn check_joins(tables: &TableWithJoins) -> Found {
    use JoinOperator::{FullOuter, Right, RightOuter};
    for join in &tables.joins {
        if let Right(by) | RightOuter(by) | FullOuter(by) = &join.join_operator
            && matches!(by, JoinConstraint::Using(_) | JoinConstraint::Natural)
        {
            return Found::Break("a RIGHT or FULL JOIN needs ON in place of USING; coalesce gives the shared column");
        }
    }
    Found::Continue(())
}

impl Visitor for Finder {
    type Break = &'static str;

    /// These would not count how often a row repeats.
    fn pre_visit_query(&mut self, query: &Query) -> Found {
        let mut parts = vec![&query.body];
        while let Some(part) = parts.pop() {
            let SetExpr::SetOperation { op, set_quantifier, left, right } = &**part else { continue };
            if *op != SetOperator::Union && *set_quantifier == SetQuantifier::All {
                return Found::Break(
                    "EXCEPT ALL and INTERSECT ALL are not supported; compare the counts of a GROUP BY",
                );
            }
            parts.extend([left, right]);
        }
        Found::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> Found {
        select.from.iter().try_for_each(check_joins)
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> Found {
        match table {
            TableFactor::NestedJoin { table_with_joins, .. } => check_joins(table_with_joins),
            // It would give every row.
            TableFactor::Table { sample: Some(_), .. } | TableFactor::Derived { sample: Some(_), .. } => {
                Found::Break("TABLESAMPLE is not supported; use a condition such as random() < 0.01")
            }
            _ => Found::Continue(()),
        }
    }

    fn pre_visit_expr(&mut self, expression: &Expr) -> Found {
        match expression {
            Expr::BinaryOp { op: BinaryOperator::BitwiseXor, .. } => {
                Found::Break("^ is not supported; use power(x, y)")
            }
            _ => Found::Continue(()),
        }
    }
}
