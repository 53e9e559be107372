//! Refuses a statement that would take very long to plan. Planning cannot be interrupted, and counts no memory.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, GroupByWithModifier, ObjectName, Query, Select, Statement, TableFactor, Visit, Visitor,
};

use crate::error::{Error, Result};
use crate::names::{is_call_of, last_part};

/// Operators in a row, such as `a OR b OR ...`, are each one level.
const MAX_DEPTH: usize = 500;
/// `SELECT`s and the tables that they read. A `WITH` query counts each time that it is used, since it is run each time.
const MAX_PARTS: usize = 400;
/// The same as Postgres allows.
const MAX_COLUMNS: usize = 1664;
/// Subqueries in expressions, within one another. Each level doubles the time of planning.
const MAX_SUBQUERY_DEPTH: usize = 8;
/// Each one doubles the number of groupings.
const MAX_CUBE_COLUMNS: usize = 8;

pub fn check_syntax_tree(statement: &Statement) -> Result<()> {
    statement.visit(&mut Sizes::default()).break_value().map_or(Ok(()), Err)
}

#[derive(Default)]
struct Sizes {
    depth: usize,
    subquery_depth: usize,
    parts: usize,
    /// The name of each `WITH` query that is yet to be visited, by its address.
    names: HashMap<*const Query, String>,
    /// The number of parts at the start of each query that is being visited.
    parts_before: Vec<usize>,
    /// The parts of the largest `WITH` query of each name.
    parts_by_name: HashMap<String, usize>,
}

fn within(count: usize, limit: usize, what: &str) -> ControlFlow<Error> {
    if count <= limit {
        return ControlFlow::Continue(());
    }
    ControlFlow::Break(Error::invalid(format!("the statement has more than {limit} {what}")))
}

fn has_subquery(expression: &Expr) -> bool {
    matches!(expression, Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. })
}

impl Sizes {
    fn add_parts(&mut self, parts: usize) -> ControlFlow<Error> {
        self.parts += parts;
        within(self.parts, MAX_PARTS, "SELECTs and tables, with each use of a WITH query written out")
    }
}

impl Visitor for Sizes {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Error> {
        let named = query.with.iter().flat_map(|with| &with.cte_tables);
        self.names.extend(named.map(|named| (&raw const *named.query, named.alias.name.value.to_lowercase())));
        self.parts_before.push(self.parts);
        self.add_parts(query.pipe_operators.len())
    }

    fn post_visit_query(&mut self, query: &Query) -> ControlFlow<Error> {
        let before = self.parts_before.pop().unwrap_or_default();
        if let Some(name) = self.names.remove(&&raw const *query) {
            let parts = self.parts_by_name.entry(name).or_default();
            *parts = (self.parts - before).max(*parts);
            self.parts = before;
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<Error> {
        within(select.projection.len(), MAX_COLUMNS, "columns in one SELECT")?;
        if let GroupByExpr::Expressions(groups, modifiers) = &select.group_by {
            let is_all_cubed = modifiers.contains(&GroupByWithModifier::Cube);
            let cubed =
                |group: &Expr| if let Expr::Cube(columns) = group { columns.len() } else { is_all_cubed.into() };
            within(groups.iter().map(cubed).sum(), MAX_CUBE_COLUMNS, "columns in a CUBE")?;
        }
        self.add_parts(1)
    }

    fn pre_visit_table_factor(&mut self, _: &TableFactor) -> ControlFlow<Error> {
        self.add_parts(1)
    }

    fn pre_visit_relation(&mut self, name: &ObjectName) -> ControlFlow<Error> {
        self.add_parts(last_part(name).and_then(|name| self.parts_by_name.get(&name).copied()).unwrap_or(0))
    }

    fn pre_visit_expr(&mut self, expression: &Expr) -> ControlFlow<Error> {
        if let Expr::Function(call) = expression
            && is_call_of(call, &["arrow_cast", "arrow_try_cast"])
        {
            // They parse a type's name by recursion with no limit, and a type of fixed size can have any size.
            return ControlFlow::Break(Error::invalid("arrow_cast is not supported; use CAST"));
        }
        self.depth += 1;
        self.subquery_depth += usize::from(has_subquery(expression));
        within(self.subquery_depth, MAX_SUBQUERY_DEPTH, "levels of subqueries in expressions")?;
        within(self.depth, MAX_DEPTH, "operators in a row or within one another")
    }

    fn post_visit_expr(&mut self, expression: &Expr) -> ControlFlow<Error> {
        self.depth -= 1;
        self.subquery_depth -= usize::from(has_subquery(expression));
        ControlFlow::Continue(())
    }
}
