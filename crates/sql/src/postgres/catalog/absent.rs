//! Answers questions about things that never exist here, such as policies and extensions.
//!
//! psql asks them with much syntax that the engine lacks. The answer has no rows whatever they say, so they are not
//! planned.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, Ident, JoinOperator, Query, Select, SelectItem, TableFactor, TableWithJoins, Value, Visit,
    Visitor,
};

use super::name_in_catalog;

const EMPTY_TABLES: [&str; 7] =
    ["pg_attrdef", "pg_collation", "pg_extension", "pg_inherits", "pg_policy", "pg_publication", "pg_statistic_ext"];

/// `hidden` has the names of `WITH` queries.
pub fn has_no_rows(select: &Select, hidden: &[String], state: &SessionState) -> bool {
    let is_empty = |from: &TableWithJoins| {
        let TableFactor::Table { name, .. } = &from.relation else { return false };
        let is_inner = |operator: &JoinOperator| matches!(operator, JoinOperator::Join(_) | JoinOperator::Inner(_));
        name_in_catalog(name).is_some_and(|name| EMPTY_TABLES.contains(&&*name) && !hidden.contains(&name))
            && from.joins.iter().all(|join| is_inner(&join.join_operator))
    };
    let is_one_column =
        |item: &SelectItem| matches!(item, SelectItem::UnnamedExpr(_) | SelectItem::ExprWithAlias { .. });
    // An aggregate gives a row even for an empty table.
    select.from.iter().any(is_empty)
        && select.projection.iter().all(is_one_column)
        && select.having.is_none()
        && matches!(&select.group_by, GroupByExpr::Expressions(groups, _) if groups.is_empty())
        && select.projection.visit(&mut FindAggregate { state, depth: 0 }).is_continue()
}

/// Leaves only the names of the columns.
pub fn make_empty(select: &mut Select) {
    let mut names = HashSet::new();
    for (index, item) in select.projection.iter_mut().enumerate() {
        let name = match item {
            SelectItem::ExprWithAlias { alias: name, .. } | SelectItem::UnnamedExpr(Expr::Identifier(name)) => {
                Some(&*name)
            }
            SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts)) => parts.last(),
            _ => None,
        };
        let name = name.filter(|name| names.insert(name.value.to_lowercase())).cloned();
        let alias = name.unwrap_or_else(|| Ident::new(format!("column{}", index + 1)));
        *item = SelectItem::ExprWithAlias { expr: Expr::value(Value::Null), alias };
    }
    select.from.clear();
    select.selection = Some(Expr::value(Value::Boolean(false)));
}

struct FindAggregate<'a> {
    state: &'a SessionState,
    /// How many subqueries are being visited. Their aggregates are their own.
    depth: usize,
}

impl Visitor for FindAggregate<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expression: &Expr) -> ControlFlow<()> {
        if let Expr::Function(function) = expression
            && self.depth == 0
            && name_in_catalog(&function.name).is_some_and(|name| self.state.aggregate_functions().contains_key(&name))
        {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    }
}
