//! Cutting a capture into parts.

use itertools::Itertools;
use proptest::prelude::*;
use tracedock_model::{Event, Parts, RECORDING_OFFSET, Visitor, for_each_kind};

use super::*;

/// Every part of a capture, the latest last.
pub struct Chain(pub Vec<SmallBatches>);

impl Default for Chain {
    fn default() -> Self {
        Self(vec![SmallBatches::default()])
    }
}

impl Chain {
    fn latest(&mut self) -> &mut SmallBatches {
        self.0.last_mut().unwrap()
    }
}

impl Sink for Chain {
    fn write(&mut self, batch: &mut Batch) -> Result<(), Stopped> {
        self.latest().write(batch)
    }

    fn take_plain(&mut self, track: TrackId, spans: &mut [PlainSpan]) -> Result<bool, Stopped> {
        self.latest().take_plain(track, spans)
    }

    fn commit(&mut self) -> Result<(), Stopped> {
        Ok(())
    }

    fn batch_bytes(&self) -> usize {
        self.0[0].batch_bytes()
    }
}

impl Parts for Chain {
    fn is_full(&self) -> bool {
        false
    }

    fn is_ready(&mut self) -> bool {
        true
    }

    fn cut(&mut self) -> Result<(), Stopped> {
        self.0.push(SmallBatches::default());
        Ok(())
    }

    fn write_earlier(&mut self, batch: &mut Batch) {
        assert_eq!(batch.len(), 0);
        let earlier = self.0.len() - 2;
        self.0[earlier].write(batch).unwrap();
    }

    fn end_earlier(&mut self) {}
}

/// Replaces an event's ids by 0 and lists their names, and moves it to the program's time.
struct Describer<'a> {
    part: &'a Loaded,
    names: Vec<String>,
}

impl Visitor for Describer<'_> {
    fn track(&mut self, id: &mut TrackId) {
        self.names.push(format!("{:?}", self.part.catalog.track(std::mem::take(id))));
    }

    fn site(&mut self, id: &mut tracedock_model::SiteId) {
        self.names.push(format!("{:?}", self.part.catalog.site(std::mem::take(id))));
    }

    fn counter(&mut self, id: &mut tracedock_model::CounterId) {
        self.names.push(format!("{:?}", self.part.catalog.counter(std::mem::take(id))));
    }

    fn metric(&mut self, id: &mut tracedock_model::MetricId) {
        self.names.push(format!("{:?}", self.part.catalog.metric(std::mem::take(id))));
    }

    fn time(&mut self, time_ns: &mut i64) {
        *time_ns += self.part.about.metadata.get(RECORDING_OFFSET).map_or(0, |offset| offset.as_i64().unwrap());
    }
}

/// The events of all the parts, without the points that follow the size of a pool.
fn events(chain: &Chain) -> Vec<String> {
    let mut all = Vec::new();
    for SmallBatches(part) in &chain.0 {
        for_each_kind!(E => for mut event in E::of(&part.events).iter().filter(|event| event.is_content()).cloned() {
            let mut describer = Describer { part, names: Vec::new() };
            event.visit(&mut describer);
            all.push(format!("{event:?} {:?}", describer.names));
        });
    }
    all.into_iter().sorted().collect()
}

/// One thing that a program does. `step` is how many came before it.
fn act(items: &mut Items, step: u32, kind: u8, pick: u32) {
    let now = i64::from(step) * 10 + 10;
    let lock = step / 20;
    match kind {
        0 => items.thread(1 + pick % 2).item(Item::FiberLeave, fields![now]),
        1..=3 => items.begin(&format!("zone {pick}"), 3),
        4..=6 => items.end(4),
        7 => items.item(Item::FrameMark, fields![now]),
        8 => items.item(Item::LockObtain { shared: false }, fields![1u32, lock, 5i64]),
        9 => items.item(Item::LockRelease { shared: false }, fields![lock, 5i64]),
        10 => items.item(Item::Alloc { named: false, stack: false }, fields![5i64, 1u32, u64::from(pick + 1), pick]),
        11 => items.item(Item::Free { named: false }, fields![5i64, 2u32, u64::from(pick + 1)]),
        12 => items.string(&format!("section {step}")).item(Item::SectionEnter, fields![1i64, pick]),
        13 => items.item(Item::SectionLeave, fields![1i64, pick]),
        14 => items.item(Item::PlotInt, fields![0u64, 1i64, i64::from(pick)]),
        _ => items
            .with_tail(Item::StackPayload, &[], fields![u64::from(pick + 1)])
            .item(Item::Sample(Delta::U16), fields![1u32, 7u16]),
    };
    if step % 20 == 19 {
        items.item(Item::LockTerminate, fields![lock]);
    }
}

proptest! {
    #![proptest_config(tracedock_model::testing::seeded(48))]

    #[test]
    fn the_parts_hold_exactly_the_events_of_an_uncut_capture(
        steps in prop::collection::vec((0..16u8, 0..6u32, 0..12u8), 0..300),
    ) {
        let [whole, cut] = [false, true].map(|is_cut| {
            let mut decoder = Items::new(83).decoder(0, Limits::default());
            let mut chain = Chain::default();
            for (step, &(kind, pick, turn)) in (0..).zip(&steps) {
                let mut items = Items::new(83);
                act(&mut items, step, kind, pick);
                decoder.feed(&items.bytes, &mut chain).unwrap();
                match turn {
                    0 if is_cut && decoder.can_cut() => decoder.cut(i64::from(step) * 10, &mut chain).unwrap(),
                    1..4 => decoder.end_earlier_part(&mut chain),
                    _ => {}
                }
            }
            decoder.end_earlier_part(&mut chain);
            decoder.finish(Ending::Finished, &mut chain);
            chain
        });
        prop_assert_eq!(events(&cut), events(&whole));
        let still_open = |chain: &Chain| chain.0.last().unwrap().0.counts().open_spans;
        prop_assert_eq!(still_open(&cut), still_open(&whole));
    }
}

#[test]
fn a_part_waits_for_the_names_that_were_asked_for_before_its_cut() {
    let mut decoder = Items::new(83).decoder(0, Limits::default());
    let mut chain = Chain::default();
    let feed = |decoder: &mut Decoder, chain: &mut Chain, items: &Items| {
        decoder.feed(&items.bytes, chain).unwrap();
        decoder.encode_queries(&mut Vec::new());
        decoder.commit(chain).unwrap();
    };
    let zone = |pointer: u64| Items::new(83).item(Item::ZoneBegin(Delta::U16), fields![1u16, pointer]).end(1).clone();
    feed(&mut decoder, &mut chain, &zone(0x40));
    decoder.cut(100, &mut chain).unwrap();

    feed(&mut decoder, &mut chain, Items::new(83).item(Item::LocationAnswer, fields![0x99u64, 0u64, 0u64, 3u32]));
    assert!(!decoder.can_end_earlier_part());
    feed(&mut decoder, &mut chain, &zone(0x80));
    feed(&mut decoder, &mut chain, Items::new(83).with_tail(Item::StringAnswer, fields![0x99u64], b"late"));
    assert!(decoder.can_end_earlier_part(), "it does not wait for what a later part asked");
    decoder.end_earlier_part(&mut chain);

    let names = |part: &Loaded| Vec::from_iter(part.catalog.sites().map(|(_, site)| site.name.clone()));
    assert_eq!((names(&chain.0[0].0), chain.0[0].0.diagnostics.len()), (vec!["late".to_owned()], 0));
    assert_eq!(names(&chain.0[1].0), ["(site 1)"]);
}

#[test]
fn passing_names_never_reach_the_limit_on_sites() {
    let mut decoder = Items::new(83).decoder(0, Limits { max_sites: 40, ..Limits::default() });
    let mut chain = Chain::default();
    for step in 0..1000u32 {
        let mut items = Items::new(83);
        items.begin(&format!("request {step}"), 1).end(1);
        items.item(Item::LockObtain { shared: false }, fields![1u32, step, 1i64]);
        items.item(Item::LockRelease { shared: false }, fields![step, 1i64]).item(Item::LockTerminate, fields![step]);
        decoder.feed(&items.bytes, &mut chain).unwrap();
        decoder.commit(&mut chain).unwrap();
        decoder.end_earlier_part(&mut chain);
        if decoder.is_crowded() {
            decoder.cut(step.into(), &mut chain).unwrap();
        }
    }
    let events = events(&chain);
    assert_eq!(events.len(), 2000);
    for step in [0, 517, 999] {
        let count = |name: String| events.iter().filter(|event| event.contains(&format!("\\\"{name}\\\""))).count();
        assert_eq!((count(format!("request {step}")), count(format!("lock {step}"))), (1, 1));
    }
}

#[test]
fn a_capture_is_not_cut_before_its_first_event() {
    let mut decoder = Items::new(83).decoder(0, Limits::default());
    let mut chain = Chain::default();
    let mut can_cut_after = |items: &Items| {
        decoder.feed(&items.bytes, &mut chain).unwrap();
        decoder.commit(&mut chain).unwrap();
        decoder.can_cut()
    };
    assert!(!can_cut_after(Items::new(83).item(Item::CpuUsage, fields![5i64, 1f32])));
    assert!(can_cut_after(Items::new(83).begin("zone", 1)));
    assert!(!can_cut_after(Items::new(83).item(Item::Terminate, &[])));
}
