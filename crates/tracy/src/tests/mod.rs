//! Synthetic streams, for what real clients cannot be made to send. `tests/server` captures real ones.

mod events;
mod parts;
mod socket;

use tracedock_analysis::testing::Loaded;
use tracedock_model::limits::Limits;
use tracedock_model::{Batch, PlainSpan, Sink, Span, Stopped, TrackId};

use super::decoder::Decoder;
use super::protocol::greeting::Welcome;
use super::protocol::{Delta, Item, Shape, Tail};
use super::{Announcement, Ending, Protocol};

/// Packs numbers as the client does.
macro_rules! fields {
    ($($field:expr),*) => { &[$(&$field.to_le_bytes()[..]),*].concat() };
}
use fields;

fn protocol(number: u32) -> Protocol {
    Protocol::from_number(number).unwrap()
}

/// The welcome of a client whose ticks are nanoseconds from 0, and which samples every 100 ns.
fn welcome_bytes(protocol: Protocol, flags: u8) -> Vec<u8> {
    let mut bytes = fields![1f64, 0i64, 5i64].clone();
    bytes.resize(if protocol.number() < 76 { 40 } else { 32 }, 0);
    bytes.extend(fields![1_700_000_000u64, 0u64, 42u64, 100i64, flags]);
    bytes.resize(bytes.len() + 17, 0);
    bytes.extend(b"game");
    bytes.resize(Welcome::size(protocol), 0);
    bytes
}

/// The items of one frame.
#[derive(Clone, Debug)]
struct Items {
    protocol: Protocol,
    shapes: Vec<Shape>,
    bytes: Vec<u8>,
}

impl Items {
    fn new(number: u32) -> Self {
        let shapes = protocol(number).layout().iter().flatten().copied().collect();
        Self { protocol: protocol(number), shapes, bytes: Vec::new() }
    }

    /// Fields that are left out are zero. Of the shapes that an item has, it takes the last.
    fn with_tail(&mut self, item: Item, fields: &[u8], tail: &[u8]) -> &mut Self {
        let index = self.shapes.iter().rposition(|shape| shape.item == item).unwrap();
        let shape = self.shapes[index];
        self.bytes.push(index as u8);
        self.bytes.extend(fields.iter().chain(std::iter::repeat(&0)).take(shape.field_bytes.into()));
        match shape.tail {
            Tail::None => {}
            Tail::U8 => self.bytes.push(tail.len() as u8),
            _ => self.bytes.extend((tail.len() as u16).to_le_bytes()),
        }
        self.bytes.extend(tail);
        self
    }

    fn item(&mut self, item: Item, fields: &[u8]) -> &mut Self {
        self.with_tail(item, fields, b"")
    }

    fn string(&mut self, text: &str) -> &mut Self {
        self.with_tail(Item::FirstString, &[], text.as_bytes())
    }

    fn thread(&mut self, thread: u32) -> &mut Self {
        self.item(Item::ThreadContext, fields![thread])
    }

    fn location(&mut self, name: &str) -> &mut Self {
        self.with_tail(Item::LocationPayload, &[], &[fields![0u32, 7u32], &b"f\0a.c\0"[..], name.as_bytes()].concat())
    }

    fn begin(&mut self, name: &str, delta: i64) -> &mut Self {
        self.location(name).item(Item::ZoneBeginInline { stack: false }, fields![delta])
    }

    fn end(&mut self, delta: u16) -> &mut Self {
        match self.protocol.number() {
            82.. => self.item(Item::ZoneEnd(Delta::U16), fields![delta]),
            _ => self.item(Item::ZoneEnd(Delta::Plain), fields![delta]),
        }
    }

    fn decoder(&self, flags: u8, limits: Limits) -> Decoder {
        Decoder::new(&Welcome::parse(self.protocol, &welcome_bytes(self.protocol, flags)).unwrap(), limits)
    }

    fn decode_with(&self, flags: u8, limits: Limits) -> (Loaded, Ending) {
        let mut decoder = self.decoder(flags, limits);
        let mut sink = SmallBatches::default();
        let ending = decoder.feed(&self.bytes, &mut sink).err().unwrap_or(Ending::Finished);
        let ending = decoder.finish(ending, &mut sink);
        (sink.0, ending)
    }

    fn decode(&self) -> Loaded {
        self.decode_with(0, Limits::default()).0
    }
}

/// Makes events straddle batches, and checks what every batch promises.
#[derive(Default)]
pub struct SmallBatches(pub Loaded);

impl Sink for SmallBatches {
    fn write(&mut self, batch: &mut Batch) -> Result<(), Stopped> {
        assert!(batch.spans.is_sorted_by_key(|span| span.track));
        for span in batch.spans.iter().filter(|span| !span.open) {
            assert!((0..=span.duration_ns.unwrap()).contains(&span.self_ns.unwrap()));
        }
        self.0.write(batch)
    }

    fn take_plain(&mut self, track: TrackId, spans: &mut [PlainSpan]) -> Result<bool, Stopped> {
        if spans.len() < 2 {
            return Ok(false);
        }
        let spans = spans.iter().map(|span| span.on(track)).collect();
        self.write(&mut Batch { spans, ..Batch::default() }).map(|()| true)
    }

    fn commit(&mut self) -> Result<(), Stopped> {
        Ok(())
    }

    fn batch_bytes(&self) -> usize {
        3 * size_of::<Span>()
    }
}

#[test]
fn a_zone_stops_running_in_the_batch_that_ends_it() {
    let mut begins = Items::new(76);
    let mut ends = Items::new(76);
    begins.thread(1).begin("outer", 10);
    ends.end(5).begin("next", 1).begin("inner", 1).begin("innermost", 1);
    let mut decoder = begins.decoder(0, Limits::default());
    let mut sink = SmallBatches::default();
    decoder.feed(&begins.bytes, &mut sink).unwrap();
    decoder.commit(&mut sink).unwrap();
    decoder.feed(&ends.bytes, &mut sink).unwrap();
    let starts = |spans: &[Span]| Vec::from_iter(spans.iter().map(|span| span.start_ns.unwrap()));
    assert_eq!(
        (starts(&sink.0.events.spans), starts(sink.0.events.open_spans.as_ref().unwrap())),
        (vec![10], vec![16, 17, 18])
    );
}

#[test]
fn items_have_the_numbers_that_each_release_gives_them() {
    // From `QueueType` in each release: how many there are, then Terminate, ThreadContext and StringData.
    let expected = [
        (64, 111, [57, 59, 98]),
        (66, 112, [57, 59, 99]),
        (69, 113, [57, 59, 100]),
        (74, 115, [59, 61, 102]),
        (76, 117, [60, 62, 104]),
        (82, 132, [73, 75, 119]),
        (83, 132, [73, 75, 119]),
    ];
    for (number, count, indices) in expected {
        let items: Vec<_> = Items::new(number).shapes.iter().map(|shape| shape.item).collect();
        assert_eq!(items.len(), count);
        assert_eq!(indices.map(|index| items[index]), [Item::Terminate, Item::ThreadContext, Item::StringAnswer]);
    }
}

#[test]
fn announcements_are_read_and_anything_shorter_is_not() {
    let datagram = [fields![3u16, 8087u16, 76u32, 42u64, -1i32], &b"game\0"[..]].concat();
    let expected = Announcement { port: 8087, protocol: 76, pid: Some(42), program: "game".into(), age_seconds: None };
    assert_eq!(Announcement::parse(&datagram), Some(expected));
    assert!((0..20).all(|length| Announcement::parse(&datagram[..length]).is_none()));

    let old = Announcement::parse(&[fields![2u16, 8086u16, 57u32, 9i32], &b"old"[..]].concat()).unwrap();
    assert_eq!((old.protocol, old.pid, &*old.program, old.age_seconds), (57, None, "old", Some(9)));
}
