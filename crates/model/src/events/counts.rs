//! How many events of each kind a session holds.

use crate::{Counts, Kind};

/// Defines [`Counts`] from lines of the form `field: Kind,` or `field: Kind where |event| test,`.
macro_rules! counts {
    ($($(#[$doc:meta])* $field:ident: $kind:ident $(where $test:expr)?,)*) => {
        /// How many events of each kind a session holds.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        #[serde(default)]
        pub struct Counts {
            $($(#[$doc])* pub $field: u64,)*
        }

        impl Counts {
            /// The sum of the counts of one kind.
            pub fn of(&self, kind: crate::Kind) -> u64 {
                0 $(+ if kind == $kind::KIND { self.$field } else { 0 })*
            }

            /// Applies `combine` to each pair of counts.
            pub fn zip(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
                Self { $($field: combine(self.$field, other.$field),)* }
            }
        }

        impl crate::Batch {
            /// The snapshot of open spans is left out, since it does not add up over batches.
            pub fn counts(&self) -> Counts {
                Counts { $($field: $kind::of(self).iter()$(.filter($test))?.count() as u64,)* }
            }
        }
    };
}

impl Counts {
    /// Completed and open spans together.
    pub fn all_spans(&self) -> u64 {
        self.of(Kind::Span)
    }

    pub fn intervals(&self) -> u64 {
        self.of(Kind::Interval)
    }
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        *self = self.zip(other, |ours, theirs| ours + theirs);
    }
}
