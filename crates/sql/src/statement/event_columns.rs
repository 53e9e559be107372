//! In a join of `sessions` with a table of events, a bare `name` or `duration_ns` is the event's.
//!
//! Standard SQL refuses them as ambiguous, but such a join is the usual way to choose sessions by their labels. A
//! statement that is valid without this keeps its meaning. `id` is left out, since `ON id = session_id` means the
//! session's.

use std::collections::HashSet;
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, JoinConstraint, JoinOperator, Query, Select, SelectItem, SetExpr, Statement, TableFactor, VisitMut,
    VisitorMut,
};
use itertools::Itertools;

use crate::names::normal;
use crate::tables::Table;

const COLUMNS: [&str; 2] = ["name", "duration_ns"];

pub fn qualify(statement: &mut Statement) {
    let ControlFlow::Continue(()) = statement.visit(&mut Qualifier::default());
}

#[derive(Default)]
struct Qualifier {
    /// The names of `WITH` queries, which hide tables.
    hidden: HashSet<String>,
    /// For each part that is being visited, its columns to qualify, each with its table.
    scopes: Vec<Vec<(&'static str, Ident)>>,
}

impl Qualifier {
    fn scope_of(&self, select: &Select) -> Vec<(&'static str, Ident)> {
        let Some(tables) = self.tables_of(select) else { return Vec::new() };
        let (sessions, others): (Vec<_>, Vec<_>) = tables.into_iter().partition(|(table, _)| *table == Table::Sessions);
        let owner = |column: &'static str| {
            let owners = others.iter().filter(|(table, _)| table.schema().column_with_name(column).is_some());
            let (_, owner) = owners.exactly_one().ok()?;
            (!sessions.is_empty()).then(|| (column, owner.clone()))
        };
        COLUMNS.into_iter().filter_map(owner).collect()
    }

    /// The tables that it reads, with the names that they go by. `None` if it reads anything else, or has a join that
    /// merges columns or drops those of one side.
    fn tables_of(&self, select: &Select) -> Option<Vec<(Table, Ident)>> {
        use JoinOperator::{CrossJoin, FullOuter, Inner, Join, Left, LeftOuter, Right, RightOuter};
        let mut relations = Vec::from_iter(select.from.iter().map(|from| &from.relation));
        for join in select.from.iter().flat_map(|from| &from.joins) {
            let (Join(by) | Inner(by) | Left(by) | LeftOuter(by) | Right(by) | RightOuter(by) | FullOuter(by)
            | CrossJoin(by)) = &join.join_operator
            else {
                return None;
            };
            relations.push(matches!(by, JoinConstraint::On(_) | JoinConstraint::None).then_some(&join.relation)?);
        }
        let table = |relation: &TableFactor| {
            let TableFactor::Table { name, alias, args: None, .. } = relation else { return None };
            let name = name.0.last()?.as_ident().filter(|name| !self.hidden.contains(&normal(name)))?;
            let (_, table) = Table::all().find(|(known, _)| *known == normal(name))?;
            match alias {
                Some(alias) => alias.columns.is_empty().then(|| (table, alias.name.clone())),
                None => Some((table, name.clone())),
            }
        };
        relations.into_iter().map(table).collect()
    }
}

impl VisitorMut for Qualifier {
    type Break = Infallible;

    /// The query's own scope serves its `ORDER BY`, where a name means a column of the answer if there is one.
    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        self.hidden.extend(query.with.iter().flat_map(|with| &with.cte_tables).map(|named| normal(&named.alias.name)));
        let mut scope = Vec::new();
        if let SetExpr::Select(select) = &*query.body {
            let may_give = |item: &SelectItem, column: &str| match item {
                SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts)) => {
                    parts.last().map(normal) == Some(column.into())
                }
                SelectItem::ExprWithAlias { alias, .. } => normal(alias) == column,
                item => matches!(item, SelectItem::QualifiedWildcard(..) | SelectItem::Wildcard(_)),
            };
            scope = self.scope_of(select);
            scope.retain(|(column, _)| !select.projection.iter().any(|item| may_give(item, column)));
        }
        self.scopes.push(scope);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.scopes.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        let mut scope = self.scope_of(select);
        let is_alias = |column: &str| {
            select
                .projection
                .iter()
                .any(|item| matches!(item, SelectItem::ExprWithAlias { alias, .. } if normal(alias) == column))
        };
        let aliases: Vec<_> = scope.extract_if(.., |(column, _)| is_alias(column)).collect();
        if !aliases.is_empty() {
            // In the later clauses such a name may mean the alias.
            self.scopes.push(aliases);
            select.projection.visit(self)?;
            select.selection.visit(self)?;
            self.scopes.pop();
        }
        self.scopes.push(scope);
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, _: &mut Select) -> ControlFlow<Infallible> {
        self.scopes.pop();
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Infallible> {
        if let Expr::Identifier(name) = expression
            && let Some((_, table)) = self.scopes.last().into_iter().flatten().find(|(it, _)| *it == normal(name))
        {
            *expression = Expr::CompoundIdentifier(vec![Ident { span: name.span, ..table.clone() }, name.clone()]);
        }
        ControlFlow::Continue(())
    }
}
