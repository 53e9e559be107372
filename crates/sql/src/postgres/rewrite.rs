//! Rewrites what only Postgres understands, or what it understands differently, in the engine's terms.

use std::ops::ControlFlow;

use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, DataType, DateTimeField, ExactNumberInfo, Expr, FunctionArg, FunctionArgExpr, FunctionArguments,
    Ident, ObjectName, Query, Select, SetExpr, Value, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use super::catalog::{self, PG_CATALOG, name_in_catalog};
use crate::error::{Error, Position, Result};
use crate::scan::SCHEMA;
use crate::statement::query_in;

/// How Grafana's query builder takes each schema from the search path. The engine cannot plan the subquery that has it.
const SCHEMA_ON_PATH: &str = r#"case when trim(s[i]) = '"$user"' then user else trim(s[i]) end"#;
/// The most bits of precision that a `float(N)` of four bytes has.
const REAL_BITS: u64 = 24;

pub struct Rewriter<'a> {
    state: &'a SessionState,
    /// The names of `WITH` queries, which hide the catalog's tables.
    hidden: Vec<String>,
    pub reads_catalog: bool,
}

pub fn rewrite<'a>(statement: &mut Statement, state: &'a SessionState) -> Result<Rewriter<'a>> {
    let mut rewriter = Rewriter { state, hidden: Vec::new(), reads_catalog: false };
    let refusal = query_in(statement).and_then(|query| query.visit(&mut rewriter).break_value());
    refusal.map_or(Ok(rewriter), Err)
}

impl VisitorMut for Rewriter<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let named = query.with.iter().flat_map(|with| &with.cte_tables);
        self.hidden.extend(named.map(|named| named.alias.name.value.to_lowercase()));
        if matches!(&*query.body, SetExpr::Select(select) if catalog::has_no_rows(select, &self.hidden, self.state)) {
            query.order_by = None;
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        if catalog::has_no_rows(select, &self.hidden, self.state) {
            catalog::make_empty(select);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, name: &mut ObjectName) -> ControlFlow<Error> {
        if let Some(table) = catalog::table_named(name, &self.hidden) {
            *name = vec![Ident::new(PG_CATALOG), Ident::new(table)].into();
            self.reads_catalog = true;
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Error> {
        rewrite_expression(expression);
        refuse_array_as_text(expression)
    }
}

fn rewrite_expression(expression: &mut Expr) {
    match expression {
        Expr::Function(function) => {
            if let Some(name) = name_in_catalog(&function.name).filter(|_| function.name.0.len() > 1) {
                function.name = vec![Ident::new(name)].into();
            }
        }
        // Text is always compared by its bytes.
        Expr::Collate { expr, collation } if matches!(name_in_catalog(collation).as_deref(), Some("default" | "c")) => {
            *expression = take(expr);
        }
        Expr::BinaryOp { op, .. }
            if *op == BinaryOperator::PGCustomBinaryOperator(vec![PG_CATALOG.into(), "~".into()]) =>
        {
            *op = BinaryOperator::PGRegexMatch;
        }
        Expr::Cast { expr, data_type, .. } => match data_type {
            // The engine's `float` has four bytes, and Postgres's has eight.
            DataType::Float(ExactNumberInfo::None) => *data_type = DataType::DoublePrecision,
            DataType::Float(ExactNumberInfo::Precision(bits)) if *bits > REAL_BITS => {
                *data_type = DataType::DoublePrecision
            }
            DataType::Custom(name, _) => match name_in_catalog(name).as_deref() {
                Some("text" | "name") => *data_type = DataType::Text,
                Some("oid") => *data_type = DataType::BigInt(None),
                Some("regtype") => *expression = call_on(take(expr), "format_type(NULL)"),
                _ => {}
            },
            _ => {}
        },
        // The engine divides a float of nanoseconds, which can fall just short, and Grafana then shows the millisecond
        // before. Postgres gives whole microseconds.
        Expr::Extract { field: DateTimeField::Epoch, .. } => *expression = call_on(take(expression), "round(6)"),
        Expr::InSubquery { expr, subquery, negated } if lists_search_path(subquery) => {
            let list = vec![Expr::value(Value::SingleQuotedString(SCHEMA.to_owned()))];
            *expression = Expr::InList { expr: Box::new(take(expr)), list, negated: *negated };
        }
        _ => {}
    }
}

fn take(expression: &mut Expr) -> Expr {
    std::mem::replace(expression, Expr::value(Value::Null))
}

/// Puts `first` in front of the arguments of `call`.
pub fn call_on(first: Expr, call: &'static str) -> Expr {
    let call = Parser::new(&GenericDialect).try_with_sql(call).and_then(|mut it| it.parse_expr());
    let mut call = call.expect("the text is an expression");
    if let Expr::Function(function) = &mut call
        && let FunctionArguments::List(list) = &mut function.args
    {
        list.args.insert(0, FunctionArg::Unnamed(FunctionArgExpr::Expr(first)));
    }
    call
}

/// The engine would take `'{a,b}'::text[]` for an array of one text.
fn refuse_array_as_text(expression: &Expr) -> ControlFlow<Error> {
    if let Expr::Cast { expr: array, data_type: DataType::Array(_), .. }
    | Expr::AnyOp { right: array, .. }
    | Expr::AllOp { right: array, .. } = expression
        && let Expr::Value(text) = &**array
        && matches!(text.value, Value::SingleQuotedString(_) | Value::EscapedStringLiteral(_))
    {
        let error = Error::invalid("an array that is written as text is not supported; write ARRAY[...]");
        return ControlFlow::Break(error.at(Position::of(text.span.start)));
    }
    ControlFlow::Continue(())
}

fn lists_search_path(query: &Query) -> bool {
    let SetExpr::Select(select) = &*query.body else { return false };
    let ([item], [_, path], None) = (&select.projection[..], &select.from[..], &select.selection) else { return false };
    item.to_string().eq_ignore_ascii_case(SCHEMA_ON_PATH) && path.to_string().contains("current_setting('search_path')")
}
