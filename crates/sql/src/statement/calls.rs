//! Wrapping an expression of the syntax tree in a call.

use datafusion::sql::sqlparser::ast::{Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Value};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

pub fn take(expression: &mut Expr) -> Expr {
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
