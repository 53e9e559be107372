//! The protocol versions that can be captured.

mod fields;
pub mod framing;
pub mod greeting;
mod items;

pub use fields::{Fields, text};
pub use items::{Delta, Item, Shape, Tail};

/// What a server sends to open a connection. `number` is the protocol that it hopes the client speaks.
pub fn handshake(number: u32) -> Vec<u8> {
    [b"TracyPrf".as_slice(), &number.to_le_bytes()].concat()
}

pub const SUPPORTED_RELEASES: &str = "0.10.0 to 0.15.0 (protocols 64, 66, 69, 74, 76, 82 and 83)";

/// The protocol of a tagged release. The numbers in between belong to development snapshots with other layouts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Protocol(u8);

impl Protocol {
    pub const NEWEST_FIRST: [Self; 7] = [Self(83), Self(82), Self(76), Self(74), Self(69), Self(66), Self(64)];

    pub fn from_number(number: u32) -> Option<Self> {
        Self::NEWEST_FIRST.into_iter().find(|protocol| protocol.number() == number)
    }

    pub fn number(self) -> u32 {
        self.0.into()
    }

    /// Whether [`Welcome::may_hang_on_reconnect`](crate::Welcome::may_hang_on_reconnect) can be true in this protocol.
    pub fn may_hang_on_reconnect(self) -> bool {
        self.0 == 76
    }

    /// The shape of each item, indexed by its first byte.
    pub(super) fn layout(self) -> Box<[Option<Shape>; 256]> {
        items::layout(self.0)
    }
}
