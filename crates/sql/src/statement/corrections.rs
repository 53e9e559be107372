//! Corrects or refuses what DataFusion accepts and then answers wrongly, or otherwise than Postgres would.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CastKind, DataType, DateTimeField, ExactNumberInfo, Expr, JoinConstraint, JoinOperator, Query,
    Select, SetExpr, SetOperator, SetQuantifier, Statement, TableFactor, TableWithJoins, Value, VisitMut, VisitorMut,
};

use super::calls::{call_on, take};
use crate::error::{Error, Result};
use crate::names::is_call_of;

/// The most bits of precision that a `float(N)` of four bytes has.
const REAL_BITS: u64 = 24;

pub fn correct(statement: &mut Statement) -> Result<()> {
    statement.visit(&mut Corrector).break_value().map_or(Ok(()), |message| Err(Error::invalid(message)))
}

/// Their results are unsigned. One less than 0 would overflow, and a division by an integer would keep its fraction.
const UNSIGNED_FUNCTIONS: [&str; 10] = [
    "approx_distinct",
    "array_length",
    "array_ndims",
    "array_position",
    "cardinality",
    "dense_rank",
    "ntile",
    "rank",
    "regr_count",
    "row_number",
];

/// It breaks with the reason for a refusal.
type Found = ControlFlow<&'static str>;

struct Corrector;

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

impl VisitorMut for Corrector {
    type Break = &'static str;

    /// These would not count how often a row repeats.
    fn pre_visit_query(&mut self, query: &mut Query) -> Found {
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

    fn pre_visit_select(&mut self, select: &mut Select) -> Found {
        select.from.iter().try_for_each(check_joins)
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> Found {
        match table {
            TableFactor::NestedJoin { table_with_joins, .. } => check_joins(table_with_joins),
            // It would give every row.
            TableFactor::Table { sample: Some(_), .. } | TableFactor::Derived { sample: Some(_), .. } => {
                Found::Break("TABLESAMPLE is not supported; use a condition such as random() < 0.01")
            }
            _ => Found::Continue(()),
        }
    }

    fn post_visit_expr(&mut self, expression: &mut Expr) -> Found {
        match expression {
            Expr::BinaryOp { op: BinaryOperator::BitwiseXor, .. } => {
                return Found::Break("^ is not supported; use power(x, y)");
            }
            // `'{a,b}'::text[]` would be an array of one text.
            Expr::Cast { expr: array, data_type: DataType::Array(_), .. }
            | Expr::AnyOp { right: array, .. }
            | Expr::AllOp { right: array, .. }
                if is_text(array) =>
            {
                return Found::Break("an array that is written as text is not supported; write ARRAY[...]");
            }
            // The bytes would be those of the text, with its escapes.
            Expr::Cast { expr, data_type: DataType::Bytea, .. } if is_text(expr) => {
                return Found::Break("bytes that are written as text are not supported; write X'00ff'");
            }
            Expr::Function(call) if call.over.is_some() && is_call_of(call, &["array_agg", "string_agg"]) => {
                return Found::Break("array_agg and string_agg are not supported over a window; use GROUP BY");
            }
            Expr::Function(call) if is_call_of(call, &UNSIGNED_FUNCTIONS) => {
                let expr = Box::new(take(expression));
                *expression =
                    Expr::Cast { kind: CastKind::Cast, expr, data_type: DataType::BigInt(None), format: None };
            }
            // It would have four bytes, and so seven digits.
            Expr::Cast { data_type, .. } if is_wide_float(data_type) => *data_type = DataType::DoublePrecision,
            // The engine divides a float of nanoseconds, which can fall just short, and Grafana then shows the
            // millisecond before. Postgres gives whole microseconds.
            Expr::Extract { field: DateTimeField::Epoch, .. } => *expression = call_on(take(expression), "round(6)"),
            _ => {}
        }
        Found::Continue(())
    }
}

fn is_text(expression: &Expr) -> bool {
    let Expr::Value(value) = expression else { return false };
    matches!(value.value, Value::SingleQuotedString(_) | Value::EscapedStringLiteral(_))
}

fn is_wide_float(kind: &DataType) -> bool {
    matches!(kind, DataType::Float(ExactNumberInfo::None))
        || matches!(kind, DataType::Float(ExactNumberInfo::Precision(bits)) if *bits > REAL_BITS)
}
