//! Plans a statement with parameters. Each is given its type by a cast, and its value once the plan is made.

use std::collections::HashMap;
use std::ops::ControlFlow;

use bytes::Bytes;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ParamValues, ScalarValue};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    self, AccessExpr, BinaryOperator, CastKind, Subscript, Value, ValueWithSpan, visit_expressions_mut,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use itertools::Itertools;

use super::types::{Scalar, Type};
use super::values;
use crate::error::{Error, Position, Result};
use crate::statement::{MAX_STATEMENT_BYTES, call_on, query_in};

pub struct Parameter {
    pub kind: Type,
    pub is_binary: bool,
    /// `None` for a null.
    pub bytes: Option<Bytes>,
}

/// A parameter whose type the client left open has the type of what it is compared with or cast to, or else is text.
pub async fn infer_types(statement: &Statement, declared: &[Option<Type>], state: &SessionState) -> Result<Vec<Type>> {
    let mut statement = statement.clone();
    let mut types = declared.to_vec();
    for_each_use(&mut statement, |index, _| {
        types.resize(types.len().max(index + 1), None);
        Ok(())
    })?;
    for_each_expression(&mut statement, |expression| {
        if let ast::Expr::AnyOp { compare_op, right, .. } | ast::Expr::AllOp { compare_op, right, .. } = expression
            && let Some(index) = index_in(right)?.filter(|index| types[*index].is_none())
        {
            // Numbers that are taken for text are still equal or not, but are in another order.
            if !matches!(compare_op, BinaryOperator::Eq | BinaryOperator::NotEq) {
                return Err(Error::invalid(format!(
                    "the type of {right} is unknown; cast it, as in {right}::bigint[]"
                )));
            }
            types[index] = Some(Scalar::Text.array());
        }
        Ok(())
    })?;
    if types.contains(&None) {
        add_casts(&mut statement, &Vec::from_iter(types.iter().map(|kind| Some(name_in_cast((*kind)?, 0)))))?;
        // A statement may need the types in order to be planned. If it is wrong, planning it with them says so.
        if let Ok(plan) = state.statement_to_plan(statement).await {
            take_types_from(&plan, &mut types)?;
        }
    }
    Ok(types.into_iter().map(|kind| kind.unwrap_or(Scalar::Text.single())).collect())
}

fn take_types_from(plan: &LogicalPlan, types: &mut [Option<Type>]) -> Result<()> {
    let mut take = |expression: &Expr| {
        let operand = if let Expr::Cast(cast) = expression { &cast.expr } else { expression };
        if let Expr::Placeholder(placeholder) = operand
            && let Some(open) = index_of(&placeholder.id).and_then(|index| types.get_mut(index))
            && let Some(kind) = expression.get_type(&DFSchema::empty()).ok().filter(|kind| !kind.is_null())
        {
            open.get_or_insert(Type::of(&kind));
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_with_subqueries(|node| node.apply_expressions(|expression| expression.apply(&mut take)))?;
    // Only this knows that the operand of `LIMIT` is a number. It fails if a parameter's uses differ in type.
    for (id, kind) in plan.get_parameter_types().unwrap_or_default() {
        if let Some((open, kind)) = index_of(&id).and_then(|index| types.get_mut(index)).zip(kind) {
            open.get_or_insert(Type::of(&kind));
        }
    }
    Ok(())
}

/// The plan cannot be run.
pub async fn plan_with_types(mut statement: Statement, types: &[Type], state: &SessionState) -> Result<LogicalPlan> {
    add_casts(&mut statement, &Vec::from_iter(types.iter().map(|kind| Some(name_in_cast(*kind, 0)))))?;
    Ok(state.statement_to_plan(statement).await?)
}

pub async fn plan_with_values(
    mut statement: Statement,
    given: &[Parameter],
    state: &SessionState,
) -> Result<LogicalPlan> {
    // Each use of a parameter gets a copy of its value.
    let mut bytes = 0;
    for_each_use(&mut statement, |index, _| {
        let parameter =
            given.get(index).ok_or_else(|| Error::invalid(format!("there is no parameter ${}", index + 1)))?;
        bytes += parameter.bytes.as_ref().map_or(0, Bytes::len);
        Ok(())
    })?;
    if bytes > MAX_STATEMENT_BYTES {
        let limit = format!("the limit of {MAX_STATEMENT_BYTES} bytes");
        return Err(Error::invalid(format!("the parameters, with each use written out, are longer than {limit}")));
    }
    let read = |(index, Parameter { kind, is_binary, bytes }): (usize, &Parameter)| {
        let invalid = || Error::invalid(format!("the parameter ${} is not a valid {}", index + 1, kind.sql_name()));
        values::read(*kind, *is_binary, bytes.as_deref()).ok_or_else(invalid)
    };
    let values: Vec<ScalarValue> = given.iter().enumerate().map(read).try_collect()?;
    let names = given.iter().zip(&values).map(|(it, value)| Some(name_in_cast(it.kind, places(&value.data_type()))));
    add_casts(&mut statement, &Vec::from_iter(names))?;
    let plan = state.statement_to_plan(statement).await?;
    Ok(if values.is_empty() { plan } else { plan.replace_params_with_values(&ParamValues::from(values))? })
}

fn places(kind: &DataType) -> i8 {
    match kind {
        DataType::Decimal128(_, places) => *places,
        DataType::List(item) => places(item.data_type()),
        _ => 0,
    }
}

/// `places` is for a `numeric`.
fn name_in_cast(kind: Type, places: i8) -> String {
    let scalar = match kind.scalar {
        Scalar::Numeric => format!("numeric(38, {places})"),
        // Drivers send the smallest type that fits, and some functions take only that of a written integer.
        Scalar::Int2 | Scalar::Int4 => "bigint".to_owned(),
        Scalar::Json => "text".to_owned(),
        // In nanoseconds, only the years 1677 to 2262 would fit.
        Scalar::Timestamp => "timestamp(6)".to_owned(),
        Scalar::Timestamptz => "timestamp(6) with time zone".to_owned(),
        scalar => scalar.single().sql_name(),
    };
    if kind.is_array { scalar + "[]" } else { scalar }
}

fn add_casts(statement: &mut Statement, type_names: &[Option<String>]) -> Result<()> {
    let parse = |name| Parser::new(&GenericDialect).try_with_sql(name)?.parse_data_type().map(|kind| (name, kind));
    let types: HashMap<_, _> = type_names.iter().flatten().map(String::as_str).unique().map(parse).try_collect()?;
    for_each_use(statement, |index, expression| {
        if let Some(Some(name)) = type_names.get(index) {
            let expr = Box::new(expression.clone());
            *expression =
                ast::Expr::Cast { kind: CastKind::Cast, expr, data_type: types[&**name].clone(), format: None };
        }
        Ok(())
    })?;
    // A key must have exactly the type of its map's keys, and those of `labels` are not of the type that `text` names.
    for_each_expression(statement, |expression| {
        let ast::Expr::CompoundFieldAccess { access_chain, .. } = expression else { return Ok(()) };
        for access in access_chain {
            if let AccessExpr::Subscript(Subscript::Index { index: key }) = access
                && is_text_parameter(key)
            {
                *key = call_on(key.clone(), "arrow_cast('Utf8')");
            }
        }
        Ok(())
    })
}

fn is_text_parameter(expression: &ast::Expr) -> bool {
    let ast::Expr::Cast { expr, data_type, .. } = expression else { return false };
    matches!(data_type, ast::DataType::Text | ast::DataType::Varchar(_))
        && (matches!(index_in(expr), Ok(Some(_))) || is_text_parameter(expr))
}

/// Shows `visit` each use of a parameter, with the parameter's index.
fn for_each_use(statement: &mut Statement, mut visit: impl FnMut(usize, &mut ast::Expr) -> Result<()>) -> Result<()> {
    for_each_expression(statement, |expression| match index_in(expression)? {
        Some(index) => visit(index, expression),
        None => Ok(()),
    })
}

fn for_each_expression(statement: &mut Statement, mut visit: impl FnMut(&mut ast::Expr) -> Result<()>) -> Result<()> {
    let Some(query) = query_in(statement) else { return Ok(()) };
    let visit = |expression: &mut ast::Expr| visit(expression).map_or_else(ControlFlow::Break, ControlFlow::Continue);
    visit_expressions_mut(query, visit).break_value().map_or(Ok(()), Err)
}

/// `None` if the expression is no parameter.
fn index_in(expression: &ast::Expr) -> Result<Option<usize>> {
    let ast::Expr::Value(ValueWithSpan { value: Value::Placeholder(id), span }) = expression else { return Ok(None) };
    let invalid = || Error::invalid(format!("there is no parameter {id}; they are $1 to ${}", u16::MAX));
    index_of(id).map(Some).ok_or_else(|| invalid().at(Position::of(span.start)))
}

fn index_of(id: &str) -> Option<usize> {
    usize::from(id.strip_prefix('$')?.parse::<u16>().ok()?).checked_sub(1)
}
