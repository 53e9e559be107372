//! The catalog's functions. They run on a few rows, so each takes its values one at a time.

use std::sync::Arc;

use datafusion::arrow::array::new_empty_array;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::RESERVED_FOR_COLUMN_ALIAS;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use itertools::Itertools;

use super::OWNER;
use crate::error::Error;
use crate::names::normal;
use crate::postgres::settings::{SERVER_VERSION, Setting};
use crate::postgres::types::Type;
use crate::scan::{CATALOG, SCHEMA};

/// Quoting can double a name, so calls within one another need a bound.
const MAX_NAME_BYTES: usize = 255;

/// It is given the first argument as text, and is not called for a null.
type Body = fn(&str) -> Result<ScalarValue>;

pub fn add_functions(state: &mut SessionState) -> Result<()> {
    use DataType::{Boolean, Int64, Utf8};
    let functions: [(&str, &[DataType], DataType, Body); 14] = [
        ("version", &[], Utf8, |_| {
            Ok(format!("PostgreSQL {SERVER_VERSION} (Tracedock {})", env!("CARGO_PKG_VERSION")).into())
        }),
        ("current_database", &[], Utf8, |_| Ok(CATALOG.into())),
        ("current_schema", &[], Utf8, |_| Ok(SCHEMA.into())),
        ("current_user", &[], Utf8, |_| Ok(OWNER.into())),
        ("session_user", &[], Utf8, |_| Ok(OWNER.into())),
        ("current_setting", &[Utf8], Utf8, current_setting),
        ("format_type", &[Int64, Int64], Utf8, format_type),
        ("parse_ident", &[Utf8], DataType::new_list(Utf8, true), parse_ident),
        // asyncpg calls this when a connection goes back to its pool.
        ("pg_advisory_unlock_all", &[], Utf8, |_| Ok("".into())),
        ("pg_encoding_to_char", &[Int64], Utf8, |_| Ok("UTF8".into())),
        ("pg_get_userbyid", &[Int64], Utf8, |_| Ok(OWNER.into())),
        ("pg_table_is_visible", &[Int64], Boolean, |_| Ok(true.into())),
        ("quote_ident", &[Utf8], Utf8, quote_ident),
        ("to_regtype", &[Utf8], Int64, to_regtype),
    ];
    for (name, arguments, result, body) in functions {
        let kind = result.clone();
        let call = Arc::new(move |arguments: &[ColumnarValue]| call(body, arguments, &kind));
        state.register_udf(Arc::new(create_udf(name, arguments.to_vec(), result, Volatility::Immutable, call)))?;
    }
    Ok(())
}

fn call(body: Body, arguments: &[ColumnarValue], result: &DataType) -> Result<ColumnarValue> {
    let apply = |value: &ScalarValue| match value.to_string() {
        _ if value.is_null() => ScalarValue::try_new_null(result),
        text if text.len() <= MAX_NAME_BYTES => body(&text),
        _ => Err(Error::invalid(format!("a name is longer than the limit of {MAX_NAME_BYTES} bytes")).into()),
    };
    Ok(match arguments.first() {
        None => body("")?.into(),
        Some(ColumnarValue::Scalar(value)) => apply(value)?.into(),
        Some(ColumnarValue::Array(values)) if values.is_empty() => new_empty_array(result).into(),
        Some(ColumnarValue::Array(values)) => {
            let results = (0..values.len()).map(|row| apply(&ScalarValue::try_from_array(values, row)?));
            results.process_results(|results| ScalarValue::iter_to_array(results))??.into()
        }
    })
}

fn current_setting(name: &str) -> Result<ScalarValue> {
    let setting = Setting::named(name).ok_or_else(|| Error::invalid(format!("there is no setting {name:?}")))?;
    Ok(setting.value.into())
}

fn format_type(oid: &str) -> Result<ScalarValue> {
    Ok(ScalarValue::Utf8(oid.parse().ok().and_then(Type::with_oid).map(Type::sql_name)))
}

fn to_regtype(name: &str) -> Result<ScalarValue> {
    let kind = Type::all().find(|kind| kind.sql_name() == name || kind.catalog_name() == name);
    Ok(ScalarValue::Int64(kind.map(|kind| kind.oid().into())))
}

fn quote_ident(name: &str) -> Result<ScalarValue> {
    let is_plain = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && !matches!(Token::make_keyword(name), Token::Word(word) if RESERVED_FOR_COLUMN_ALIAS.contains(&word.keyword));
    Ok(if is_plain { name.into() } else { format!("\"{}\"", name.replace('"', "\"\"")).into() })
}

fn parse_ident(name: &str) -> Result<ScalarValue> {
    let parts = Parser::new(&GenericDialect).try_with_sql(name).and_then(|mut it| it.parse_multipart_identifier());
    let parts = parts.map_err(|_| Error::invalid(format!("{name:?} is not a valid name")))?;
    Ok(ScalarValue::List(ScalarValue::new_list_nullable(
        &Vec::from_iter(parts.iter().map(normal).map(ScalarValue::from)),
        &DataType::Utf8,
    )))
}
