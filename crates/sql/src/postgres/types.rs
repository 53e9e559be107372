//! Postgres's types, and which of them stands for each of Arrow's.

use datafusion::arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use strum::IntoEnumIterator;

use crate::tables::UTC;

/// The ids of `varchar`, `char` and `name`, each with that of its array. They are read as `text`.
const OTHER_TEXT_OIDS: [(u32, u32); 3] = [(1043, 1015), (1042, 1014), (19, 1003)];

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Scalar {
    Bool,
    Int2,
    Int4,
    Int8,
    Float4,
    Float8,
    Numeric,
    Text,
    Bytea,
    Date,
    Time,
    Timestamp,
    Timestamptz,
    Interval,
    Json,
}

/// A scalar, or an array of them with one dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub scalar: Scalar,
    pub is_array: bool,
}

impl Scalar {
    /// Its id, its array's id and its name in SQL, as Postgres's `pg_type` has them.
    fn facts(self) -> (u32, u32, &'static str) {
        match self {
            Self::Bool => (16, 1000, "boolean"),
            Self::Int2 => (21, 1005, "smallint"),
            Self::Int4 => (23, 1007, "integer"),
            Self::Int8 => (20, 1016, "bigint"),
            Self::Float4 => (700, 1021, "real"),
            Self::Float8 => (701, 1022, "double precision"),
            Self::Numeric => (1700, 1231, "numeric"),
            Self::Text => (25, 1009, "text"),
            Self::Bytea => (17, 1001, "bytea"),
            Self::Date => (1082, 1182, "date"),
            Self::Time => (1083, 1183, "time without time zone"),
            Self::Timestamp => (1114, 1115, "timestamp without time zone"),
            Self::Timestamptz => (1184, 1185, "timestamp with time zone"),
            Self::Interval => (1186, 1187, "interval"),
            Self::Json => (114, 199, "json"),
        }
    }

    pub fn single(self) -> Type {
        Type { scalar: self, is_array: false }
    }

    pub fn array(self) -> Type {
        Type { scalar: self, is_array: true }
    }

    fn of(kind: &DataType) -> Self {
        match kind {
            DataType::Boolean => Self::Bool,
            DataType::Int8 | DataType::Int16 | DataType::UInt8 => Self::Int2,
            DataType::Int32 | DataType::UInt16 => Self::Int4,
            DataType::Int64 | DataType::UInt32 => Self::Int8,
            DataType::Float16 | DataType::Float32 => Self::Float4,
            DataType::Float64 => Self::Float8,
            // This includes `UInt64`, which no integer of Postgres can hold.
            kind if kind.is_numeric() => Self::Numeric,
            DataType::Binary | DataType::BinaryView | DataType::LargeBinary | DataType::FixedSizeBinary(_) => {
                Self::Bytea
            }
            DataType::Date32 | DataType::Date64 => Self::Date,
            DataType::Time32(_) | DataType::Time64(_) => Self::Time,
            DataType::Timestamp(_, None) => Self::Timestamp,
            DataType::Timestamp(_, Some(_)) => Self::Timestamptz,
            DataType::Interval(_) | DataType::Duration(_) => Self::Interval,
            DataType::Dictionary(_, values) => Self::of(values),
            kind if kind.is_nested() => Self::Json,
            _ => Self::Text,
        }
    }

    /// The form in which its values are read and written. A `numeric` is held as its digits.
    pub(super) fn held_as(self) -> DataType {
        match self {
            Self::Bool => DataType::Boolean,
            Self::Int2 => DataType::Int16,
            Self::Int4 => DataType::Int32,
            Self::Int8 => DataType::Int64,
            Self::Float4 => DataType::Float32,
            Self::Float8 => DataType::Float64,
            Self::Numeric | Self::Text | Self::Json => DataType::Utf8,
            Self::Bytea => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Timestamptz => DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into())),
            Self::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
        }
    }
}

impl Type {
    pub(super) fn all() -> impl Iterator<Item = Self> {
        Scalar::iter().flat_map(|scalar| [scalar.single(), scalar.array()])
    }

    pub(super) fn of(kind: &DataType) -> Self {
        match kind {
            // The arrays within an array must all have the same length, so a list of lists is JSON.
            DataType::List(item) if !item.data_type().is_nested() => Scalar::of(item.data_type()).array(),
            kind => Scalar::of(kind).single(),
        }
    }

    pub fn with_oid(oid: u32) -> Option<Self> {
        let texts =
            OTHER_TEXT_OIDS.iter().flat_map(|ids| [(ids.0, Scalar::Text.single()), (ids.1, Scalar::Text.array())]);
        Self::all().map(|kind| (kind.oid(), kind)).chain(texts).find(|(id, _)| *id == oid).map(|(_, kind)| kind)
    }

    pub fn oid(self) -> u32 {
        let (oid, array_oid, _) = self.scalar.facts();
        if self.is_array { array_oid } else { oid }
    }

    /// Such as `bigint[]`.
    pub(super) fn sql_name(self) -> String {
        let (_, _, name) = self.scalar.facts();
        format!("{name}{}", if self.is_array { "[]" } else { "" })
    }

    /// Such as `_int8`.
    pub(super) fn catalog_name(self) -> String {
        format!("{}{}", if self.is_array { "_" } else { "" }, <&str>::from(self.scalar))
    }
}
