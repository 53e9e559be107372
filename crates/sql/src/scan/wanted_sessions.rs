//! The conditions on `sessions` that the database's indexes can answer.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use jiff::Timestamp;

use crate::source::WantedSessions;

pub fn wanted_by(conditions: &[Expr]) -> WantedSessions {
    let mut wanted = WantedSessions::default();
    for condition in conditions {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { continue };
        if let (Some(name), Operator::Eq, Some(value)) = (label_name(left), op, text(right)) {
            wanted.labels.push((name.to_owned(), value.to_owned()));
        }
        let Some(time) = time(right).filter(|_| is_column(left, "created_at")) else { continue };
        match op {
            Operator::Gt | Operator::GtEq => wanted.created_from = Some(time),
            Operator::Lt | Operator::LtEq => wanted.created_until = Some(time),
            _ => {}
        }
    }
    wanted
}

/// The name in `labels['name']`.
fn label_name(expression: &Expr) -> Option<&str> {
    let Expr::ScalarFunction(call) = expression else { return None };
    let [map, name] = &call.args[..] else { return None };
    text(name).filter(|_| call.name() == "get_field" && is_column(map, "labels"))
}

fn is_column(expression: &Expr, name: &str) -> bool {
    expression.try_as_col().is_some_and(|column| column.name == name)
}

fn text(expression: &Expr) -> Option<&str> {
    expression.as_literal()?.try_as_str()?
}

fn time(expression: &Expr) -> Option<Timestamp> {
    let ScalarValue::TimestampNanosecond(Some(unix_ns), _) = expression.as_literal()? else { return None };
    Timestamp::from_nanosecond((*unix_ns).into()).ok()
}
