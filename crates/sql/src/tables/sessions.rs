//! The table `sessions`.

use std::io;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, Int64Array, MapBuilder, StringBuilder, StringViewArray, TimestampNanosecondArray,
};
use datafusion::arrow::datatypes::Field;
use jiff::Timestamp;
use tracedock_model::Session;

use super::UTC;
use super::rows::{Output, batch};

type Column = fn(&[Session]) -> ArrayRef;

const COLUMNS: [(&str, Column); 10] = [
    ("id", |sessions| texts(sessions.iter().map(|session| session.id.to_string()))),
    ("name", |sessions| texts(sessions.iter().map(|session| &session.name))),
    ("labels", labels),
    ("format", |sessions| texts(sessions.iter().map(|session| &session.format))),
    ("state", |sessions| texts(sessions.iter().map(|session| session.state().as_str()))),
    ("created_at", |sessions| times(sessions.iter().map(|session| session.created_at))),
    ("started_at", |sessions| times(sessions.iter().map(Session::started_at))),
    ("duration_ns", |sessions| Arc::new(Int64Array::from_iter(sessions.iter().map(Session::duration_ns)))),
    ("project", |sessions| texts(sessions.iter().map(|session| session.project.as_str()))),
    ("sent_by", |sessions| Arc::new(StringViewArray::from_iter(sessions.iter().map(|it| it.owner.as_deref())))),
];

pub fn fields() -> Vec<Field> {
    COLUMNS.iter().map(|(name, column)| Field::new(*name, column(&[]).data_type().clone(), true)).collect()
}

pub fn add(sessions: &[Session], out: &mut Output) -> io::Result<()> {
    for sessions in sessions.chunks(out.batch_rows) {
        let columns = out.positions.iter().map(|&position| COLUMNS[position].1(sessions));
        out.add_batch(batch(&out.schema, columns.collect(), sessions.len()))?;
    }
    Ok(())
}

fn texts(texts: impl Iterator<Item = impl AsRef<str>>) -> ArrayRef {
    Arc::new(StringViewArray::from_iter_values(texts))
}

fn times(times: impl Iterator<Item = Timestamp>) -> ArrayRef {
    let times = TimestampNanosecondArray::from_iter(times.map(|time| i64::try_from(time.as_nanosecond()).ok()));
    Arc::new(times.with_timezone(UTC))
}

fn labels(sessions: &[Session]) -> ArrayRef {
    let mut maps = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
    for session in sessions {
        for (name, value) in session.effective_labels() {
            maps.keys().append_value(name);
            maps.values().append_value(value);
        }
        maps.append(true).expect("every name has a value");
    }
    Arc::new(maps.finish())
}
