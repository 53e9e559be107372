//! How many events of each kind a session holds.

use crate::{Counts, Kind};

/// Defines [`Counts`] from an entry for each kind, `event: Kind { field = whether the event counts there, ... }`.
macro_rules! counts {
    ($($event:tt: $kind:ident { $($(#[$doc:meta])* $field:ident = $test:expr),+ })*) => {
        /// How many events of each kind a session holds.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        #[serde(default)]
        pub struct Counts {
            $($($(#[$doc])* pub $field: u64,)+)*
        }

        impl Counts {
            /// The sum of the counts of one kind.
            pub fn of(&self, kind: crate::Kind) -> u64 {
                match kind {
                    $(crate::Kind::$kind => 0 $(+ self.$field)+,)*
                }
            }

            /// Applies `combine` to each pair of counts.
            pub fn zip(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
                Self { $($($field: combine(self.$field, other.$field),)+)* }
            }
        }

        impl crate::Batch {
            /// The snapshot of open spans is left out, since it does not add up over batches.
            pub fn counts(&self) -> Counts {
                let mut counts = Counts::default();
                $(for $event in $kind::of(self) {
                    $(counts.$field += u64::from($test);)+
                })*
                counts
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
