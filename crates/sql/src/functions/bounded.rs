//! Charges a function for the text or the lists that it is about to build. DataFusion counts no memory for functions,
//! and one call of `repeat` can ask for terabytes.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::{cast, max, min};
use datafusion::arrow::datatypes::{DataType, FieldRef, Float64Type, Schema};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Result, exec_err};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility,
};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{self as physical, Column};
use parking_lot::Mutex;

use crate::error::{Error, ErrorKind};
use crate::output::written_bytes;

/// How the size of a function's result follows from its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Growth {
    /// It has each argument once.
    Sum,
    /// It has the first argument as many times as the second says.
    Repeats,
    /// It has as many characters or items as the second argument says.
    Fills,
    /// The argument at this position may be put in for each character or item of the first.
    Inserts(usize),
    /// It has the first argument between each two of the others.
    Separates,
    /// It has an item for each step from the first argument to the second.
    Counts,
}

impl Growth {
    /// `None` for a function whose result is never much larger than its largest argument.
    fn of(function: &str) -> Option<Self> {
        Some(match function {
            "array_append" | "array_concat" | "array_prepend" | "array_union" | "arrays_zip" | "concat"
            | "make_array" | "map" | "named_struct" | "overlay" | "string_to_array" | "struct" | "to_char" => Self::Sum,
            "array_repeat" | "repeat" => Self::Repeats,
            "array_resize" | "lpad" | "rpad" => Self::Fills,
            "array_to_string" => Self::Inserts(1),
            "array_replace_all" | "array_replace_n" | "regexp_replace" | "replace" => Self::Inserts(2),
            "concat_ws" => Self::Separates,
            "generate_series" | "range" => Self::Counts,
            _ => return None,
        })
    }

    /// The most bytes that the result can have.
    fn bytes(self, call: &ScalarFunctionArgs) -> Result<f64> {
        let rows = call.number_rows.max(1) as f64;
        let arrays: Vec<_> = call.args.iter().map(|argument| argument.to_array(1)).collect::<Result<_>>()?;
        // The mean size of an argument's values.
        let size = |at: usize| arrays.get(at).map_or(0.0, |it| written_bytes(it) as f64 / it.len().max(1) as f64);
        let sum: f64 = (0..arrays.len()).map(size).sum();
        let bounds = |at: usize| arrays.get(at).map(bounds).transpose();
        let count = || bounds(1).map(|bounds| bounds.unwrap_or_default().1.max(0.0));
        let row_bytes = match self {
            Self::Sum => sum,
            Self::Repeats => size(0) * count()?,
            Self::Fills => sum + size(2).max(1.0) * count()?,
            Self::Inserts(at) => sum + size(0) * size(at),
            Self::Separates => sum + size(0) * arrays.len() as f64,
            Self::Counts => {
                if !arrays.iter().all(|array| array.data_type().is_integer() || array.data_type().is_null()) {
                    return exec_err!("a list of times cannot be generated; put generate_series in FROM");
                }
                let (first, last) = bounds(0)?.unwrap_or_default();
                let (other_first, other_last) = bounds(1)?.unwrap_or_default();
                let step = bounds(2)?.map_or(1.0, |(least, greatest)| least.max(-greatest).max(1.0));
                (last.max(other_last) - first.min(other_first) + 1.0) / step * size_of::<i64>() as f64
            }
        };
        Ok(rows * row_bytes)
    }
}

/// The least and the greatest of some numbers.
fn bounds(numbers: &ArrayRef) -> Result<(f64, f64)> {
    let numbers = cast(numbers, &DataType::Float64)?;
    let numbers = numbers.as_primitive::<Float64Type>();
    Ok(min(numbers).zip(max(numbers)).unwrap_or_default())
}

pub fn bound(expression: Expr, pool: &Arc<dyn MemoryPool>) -> Transformed<Expr> {
    let (function, growth, arguments) = match expression {
        Expr::ScalarFunction(call) => match Growth::of(call.name()) {
            Some(growth) => (call.func, growth, call.args),
            None => return Transformed::no(Expr::ScalarFunction(call)),
        },
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::StringConcat, right }) => {
            let concatenation = Concatenation(Signature::any(2, Volatility::Immutable));
            (Arc::new(concatenation.into()), Growth::Sum, vec![*left, *right])
        }
        other => return Transformed::no(other),
    };
    let memory = Mutex::new(MemoryConsumer::new(function.name()).register(pool));
    let bounded = Bounded { function, growth, memory };
    Transformed::yes(Expr::ScalarFunction(ScalarFunction::new_udf(Arc::new(bounded.into()), arguments)))
}

#[derive(Debug)]
struct Bounded {
    function: Arc<ScalarUDF>,
    growth: Growth,
    /// Covers the largest result so far. It is kept, since the results of all of a statement's calls can exist at once.
    memory: Mutex<MemoryReservation>,
}

impl PartialEq for Bounded {
    fn eq(&self, other: &Self) -> bool {
        self.function == other.function
    }
}

impl Eq for Bounded {}

impl Hash for Bounded {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.function.hash(state);
    }
}

impl ScalarUDFImpl for Bounded {
    fn name(&self) -> &str {
        self.function.name()
    }

    fn signature(&self) -> &Signature {
        self.function.signature()
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        self.function.coerce_types(arguments)
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.function.return_type(arguments)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        self.function.return_field_from_args(arguments)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let bytes = (self.growth.bytes(&call)? as usize).min(usize::MAX / 4);
        let memory = self.memory.lock();
        if bytes > memory.size() && memory.try_resize(bytes).is_err() {
            let message = format!(
                "{} could give {bytes} bytes at once, for which --query-memory has no room; make its results smaller",
                self.name()
            );
            return Err(Error::new(ErrorKind::OutOfMemory, message).into());
        }
        drop(memory);
        self.function.invoke_with_args(call)
    }
}

/// The operator `||` as a function, so that it can be bounded like one.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Concatenation(Signature);

impl ScalarUDFImpl for Concatenation {
    fn name(&self) -> &str {
        "||"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let operands = call.args.iter().map(|operand| operand.to_array(call.number_rows)).collect::<Result<_>>()?;
        let fields = call.arg_fields.iter().map(|field| (**field).clone().with_nullable(true));
        let operands = RecordBatch::try_new(Arc::new(Schema::new(Vec::from_iter(fields))), operands)?;
        let [left, right] = [0, 1].map(|index| Arc::new(Column::new("operand", index)));
        physical::BinaryExpr::new(left, Operator::StringConcat, right).evaluate(&operands)
    }
}
