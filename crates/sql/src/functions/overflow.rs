//! Integer arithmetic that fails where DataFusion's would wrap around. In nanoseconds, the square of 3.1 s overflows.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Int64Type};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, Result};
use datafusion::logical_expr::expr::WindowFunctionDefinition;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, Projection, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_expr_common::datum;

use crate::error::Error;

/// 128 bits, which no sum of 64-bit numbers fills.
const WIDE: DataType = DataType::Decimal128(38, 0);

pub fn check_arithmetic(expression: Expr, inputs: &DFSchema) -> Transformed<Expr> {
    let is_integer = |operand: &Expr| operand.get_type(inputs).is_ok_and(|kind| kind.is_integer());
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = expression else { return Transformed::no(expression) };
    let step = match op {
        Operator::Plus => Some(Step::Add),
        Operator::Minus => Some(Step::Subtract),
        Operator::Multiply => Some(Step::Multiply),
        _ => None,
    };
    match step.filter(|_| is_integer(&right) && is_integer(&left)) {
        Some(step) => Transformed::yes(step.call(vec![*left, *right])),
        None => Transformed::no(Expr::BinaryExpr(BinaryExpr { left, op, right })),
    }
}

/// Has a grouping or a window add up its integers in 128 bits, and puts a step after it that narrows the sums again.
pub fn check_sums(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if !matches!(node, LogicalPlan::Aggregate(_) | LogicalPlan::Window(_)) {
        return Ok(Transformed::no(node));
    }
    let columns = node.schema().clone();
    let inputs = merge_schema(&node.inputs());
    let names = NamePreserver::new(&node);
    let widened = node.map_expressions(|expression| {
        let name = names.save(&expression);
        let widened = expression.transform_down(|part| Ok(widen_sum(part, &inputs)))?;
        Ok(widened.update_data(|expression| name.restore(expression)))
    })?;
    if !widened.transformed {
        return Ok(widened);
    }
    let node = widened.data.recompute_schema()?;
    let narrowed = columns.iter().zip(node.schema().fields()).map(|((table, before), after)| {
        let column = Expr::Column(Column::from((table, before)));
        if before.data_type() == after.data_type() {
            return column;
        }
        Step::Narrow.call(vec![column]).alias_qualified(table.cloned(), before.name())
    });
    Ok(Transformed::yes(LogicalPlan::Projection(Projection::try_new(narrowed.collect(), Arc::new(node))?)))
}

fn widen_sum(mut expression: Expr, inputs: &DFSchema) -> Transformed<Expr> {
    let (name, arguments) = match &mut expression {
        Expr::AggregateFunction(call) => (call.func.name(), &mut call.params.args),
        Expr::WindowFunction(call) => match &call.fun {
            WindowFunctionDefinition::AggregateUDF(function) => (function.name(), &mut call.params.args),
            WindowFunctionDefinition::WindowUDF(_) => return Transformed::no(expression),
        },
        _ => return Transformed::no(expression),
    };
    let is_integer = |argument: &Expr| argument.get_type(inputs).is_ok_and(|kind| kind == DataType::Int64);
    if name != "sum" || !arguments.iter().all(is_integer) {
        return Transformed::no(expression);
    }
    *arguments = vec![Step::Widen.call(std::mem::take(arguments))];
    Transformed::yes(expression)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum Step {
    Add,
    Subtract,
    Multiply,
    Widen,
    Narrow,
}

impl Step {
    fn call(self, arguments: Vec<Expr>) -> Expr {
        let signature = Signature::any(arguments.len(), Volatility::Immutable);
        ScalarUDF::from(Checked { step: self, signature }).call(arguments)
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked {
    step: Step,
    signature: Signature,
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        self.step.into()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(match self.step {
            Step::Add | Step::Subtract | Step::Multiply => arguments[0].clone(),
            Step::Widen => WIDE,
            Step::Narrow => DataType::Int64,
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let kernel = match self.step {
            Step::Add => numeric::add,
            Step::Subtract => numeric::sub,
            Step::Multiply => numeric::mul,
            Step::Widen => return Ok(widen(&call.args[0].to_array(call.number_rows)?).into()),
            Step::Narrow => return Ok(narrow(&call.args[0].to_array(call.number_rows)?)?.into()),
        };
        let result = datum::apply(&call.args[0], &call.args[1], kernel);
        result.map_err(|error| overflow(&Error::from(error).message).into())
    }
}

fn widen(numbers: &ArrayRef) -> ArrayRef {
    Arc::new(numbers.as_primitive::<Int64Type>().unary::<_, Decimal128Type>(i128::from).with_data_type(WIDE))
}

fn narrow(sums: &ArrayRef) -> Result<ArrayRef, Error> {
    let narrow = |sum: i128| i64::try_from(sum).map_err(|_| overflow(&format!("the sum {sum} overflows 64 bits")));
    Ok(Arc::new(sums.as_primitive::<Decimal128Type>().try_unary::<_, Int64Type, _>(narrow)?))
}

fn overflow(what: &str) -> Error {
    Error::invalid(format!("{what}; cast the numbers to double or decimal(38, 0)"))
}
