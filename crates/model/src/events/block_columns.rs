//! How a kind of event declares the columns of its blocks. One declaration serves both writing and reading: each column
//! has a name, a function that gets its value from an event, and one that puts the value back.

/// How a column of numbers is prepared for compression.
#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    /// Differences, for values that mostly rise or repeat.
    Delta,
    /// Each byte of the values in a stream of its own, for values that jump about.
    Split,
    Plain,
}

/// A block's writer or reader. It is handed to [`Event::block_columns`](crate::Event::block_columns).
pub trait Columns<E>:
    TextColumns<Event = E> + NumberColumns<i32> + NumberColumns<i64> + NumberColumns<f64> + NumberColumns<bool>
{
    /// Whether to declare columns that only the events that pass `test` would fill. A reader always needs them.
    fn is_needed(&self, test: impl Fn(&E) -> bool) -> bool;
}

pub trait TextColumns {
    type Event;

    fn text(&mut self, name: &str, get: impl Fn(&Self::Event) -> Option<&str>, set: impl Fn(&mut Self::Event, String));
}

/// The columns that are stored as the type `N`.
pub trait NumberColumns<N>: TextColumns {
    fn value<V: Number<Stored = N>>(
        &mut self,
        name: &str,
        encoding: Encoding,
        get: impl Fn(&Self::Event) -> Option<V>,
        set: impl Fn(&mut Self::Event, V),
    );

    /// A list with the `value` of each of an event's `items`. `add` gets each value back with its index.
    fn list<T, V: Number<Stored = N>>(
        &mut self,
        name: &str,
        items: impl Fn(&Self::Event) -> &[T],
        value: impl Fn(&T) -> V,
        add: impl Fn(&mut Self::Event, usize, V),
    );
}

/// A number or an id of the model, and the type that a block stores it as.
pub trait Number {
    type Stored;

    fn store(self) -> Self::Stored;
    fn load(stored: Self::Stored) -> Self;
}

macro_rules! numbers {
    ($($type:ty: $stored:ty),*) => {$(
        impl Number for $type {
            type Stored = $stored;

            #[inline]
            fn store(self) -> $stored {
                self as _
            }

            #[inline]
            fn load(stored: $stored) -> Self {
                stored as _
            }
        }
    )*};
}
numbers!(i64: i64, u64: i64, u32: i32, u16: i32, f64: f64, bool: bool);

/// Declares columns that are fields of the event, each as `SHAPE field [as "name"] [by Encoding];`.
///
/// | Shape | Field |
/// |---|---|
/// | `required`, `optional` | A [`Number`], or an `Option` of one |
/// | `flag` | A `bool`. A block in which none is true has no such column |
/// | `text`, `json` | A `String`, or [`Attributes`](crate::Attributes) |
/// | `list` | A `Vec` of numbers |
/// | `pairs` | A `Vec` of pairs of numbers. Their second halves are a list named `values` |
macro_rules! columns {
    ($columns:ident: $($shape:ident $($field:ident).+ $(as $name:literal)? $(by $encoding:ident)?;)*) => {$(
        columns!(@$shape $columns, [$($name,)? stringify!($($field).+)][0], $($field).+ $(, Encoding::$encoding)?);
    )*};
    (@required $columns:ident, $name:expr, $($field:ident).+, $encoding:expr) => {
        $columns.value($name, $encoding, |row| Some(row.$($field).+), |row, value| row.$($field).+ = value)
    };
    (@optional $columns:ident, $name:expr, $($field:ident).+, $encoding:expr) => {
        $columns.value($name, $encoding, |row| row.$($field).+, |row, value| row.$($field).+ = Some(value))
    };
    (@flag $columns:ident, $name:expr, $field:ident) => {
        if $columns.is_needed(|row| row.$field) {
            columns!(@required $columns, $name, $field, Encoding::Plain)
        }
    };
    (@text $columns:ident, $name:expr, $field:ident) => {
        $columns.text($name, |row| Some(&row.$field), |row, text| row.$field = text)
    };
    (@json $columns:ident, $name:expr, $field:ident) => {
        $columns.text($name, |row| row.$field.to_stored(), |row, text| row.$field = Attributes::from_stored(text))
    };
    (@list $columns:ident, $name:expr, $field:ident) => {
        $columns.list($name, |row| &row.$field, |value| *value, |row, _, value| row.$field.push(value))
    };
    (@pairs $columns:ident, $name:expr, $field:ident) => {
        $columns.list($name, |row| &row.$field, |pair| pair.0, |row, _, key| row.$field.push((key, Default::default())));
        $columns.list("values", |row| &row.$field, |pair| pair.1, |row, index, value| {
            row.$field.get_mut(index).into_iter().for_each(|pair| pair.1 = value)
        })
    };
}
