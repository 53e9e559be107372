//! Rewrites what only Postgres understands in the engine's terms.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, DataType, Expr, Ident, ObjectName, Query, Select, SetExpr, Value, VisitMut, VisitorMut,
};

use super::catalog::{self, PG_CATALOG, name_in_catalog};
use crate::scan::SCHEMA;
use crate::statement::{call_on, query_in, take};

/// How Grafana's query builder takes each schema from the search path. The engine cannot plan the subquery that has it.
const SCHEMA_ON_PATH: &str = r#"case when trim(s[i]) = '"$user"' then user else trim(s[i]) end"#;

pub struct Rewriter<'a> {
    state: &'a SessionState,
    /// The names of `WITH` queries, which hide the catalog's tables.
    hidden: Vec<String>,
    pub reads_catalog: bool,
}

pub fn rewrite<'a>(statement: &mut Statement, state: &'a SessionState) -> Rewriter<'a> {
    let mut rewriter = Rewriter { state, hidden: Vec::new(), reads_catalog: false };
    if let Some(query) = query_in(statement) {
        let ControlFlow::Continue(()) = query.visit(&mut rewriter);
    }
    rewriter
}

impl VisitorMut for Rewriter<'_> {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        let named = query.with.iter().flat_map(|with| &with.cte_tables);
        self.hidden.extend(named.map(|named| named.alias.name.value.to_lowercase()));
        if matches!(&*query.body, SetExpr::Select(select) if catalog::has_no_rows(select, &self.hidden, self.state)) {
            query.order_by = None;
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        if catalog::has_no_rows(select, &self.hidden, self.state) {
            catalog::make_empty(select);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, name: &mut ObjectName) -> ControlFlow<Infallible> {
        if let Some(table) = catalog::table_named(name, &self.hidden) {
            *name = vec![Ident::new(PG_CATALOG), Ident::new(table)].into();
            self.reads_catalog = true;
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Infallible> {
        rewrite_expression(expression);
        ControlFlow::Continue(())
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
        Expr::Cast { expr, data_type, .. } => {
            let DataType::Custom(name, _) = data_type else { return };
            match name_in_catalog(name).as_deref() {
                Some("text" | "name") => *data_type = DataType::Text,
                Some("oid") => *data_type = DataType::BigInt(None),
                Some("regtype") => *expression = call_on(take(expr), "format_type(NULL)"),
                _ => {}
            }
        }
        Expr::InSubquery { expr, subquery, negated } if lists_search_path(subquery) => {
            let list = vec![Expr::value(Value::SingleQuotedString(SCHEMA.to_owned()))];
            *expression = Expr::InList { expr: Box::new(take(expr)), list, negated: *negated };
        }
        _ => {}
    }
}

fn lists_search_path(query: &Query) -> bool {
    let SetExpr::Select(select) = &*query.body else { return false };
    let ([item], [_, path], None) = (&select.projection[..], &select.from[..], &select.selection) else { return false };
    item.to_string().eq_ignore_ascii_case(SCHEMA_ON_PATH) && path.to_string().contains("current_setting('search_path')")
}
