//! Places processes on one time axis, each by the best evidence that relates it to one which is already there.

mod clock;
mod manual_offset;
mod placement;

pub use clock::Clock;
pub use manual_offset::ManualOffset;
pub use placement::Placement;
use tracedock_client::api::Alignment;

/// The counters of a machine's cores are this close, with room to spare.
const TIMER_ERROR_NS: i64 = 50_000;

/// Where a process lies, and why.
#[derive(Clone, Copy)]
pub struct Place {
    pub placement: Placement,
    pub alignment: Alignment,
    /// The process that it was placed against.
    pub anchor: Option<usize>,
    pub error_ns: Option<i64>,
}

/// The places of some processes, which are known by their positions in a list of their clocks.
pub struct Aligner<'a> {
    clocks: &'a [&'a Clock],
    /// The processes, earliest first as far as their clocks tell.
    order: Vec<usize>,
    /// The process whose own time the axis has.
    pub reference: Option<usize>,
    pub places: Vec<Option<Place>>,
}

impl<'a> Aligner<'a> {
    /// Places every process that the clocks can.
    pub fn new(clocks: &'a [&'a Clock]) -> Self {
        let mut order: Vec<_> = (0..clocks.len()).collect();
        order.sort_by_key(|&process| {
            let Clock { wall, timer, uptime, .. } = clocks[process];
            let unix_ns = wall.map_or(i128::MAX, |wall| wall.unix_ns);
            (unix_ns, timer.map(|timer| timer.zero_ticks), uptime.as_ref().map(|file| file.origin_ns))
        });
        let mut aligner = Self { clocks, order, reference: None, places: vec![None; clocks.len()] };
        aligner.reference = aligner.order.iter().copied().find(|&process| aligner.can_be_reference(process));
        if let Some(reference) = aligner.reference {
            let placement = aligner.unplaced(reference).moved_to(0);
            let place = Place { placement, alignment: Alignment::Reference, anchor: None, error_ns: Some(0) };
            aligner.places[reference] = Some(place);
            aligner.place_the_rest();
        }
        aligner
    }

    /// A process with no time of day gives the axis only if it is alone, or shares a clock with another.
    fn can_be_reference(&self, process: usize) -> bool {
        let clock = self.clocks[process];
        let mut others = self.order.iter().filter(|other| **other != process);
        clock.wall.is_some()
            || self.clocks.len() == 1
            || others.any(|other| clock.uptime_lead_over(self.clocks[*other]).is_some())
    }

    /// Moves a process so that its part which begins at `part_offset_ns` lies at `axis_ns`. No other moves with it.
    pub fn place_by_hand(&mut self, process: usize, part_offset_ns: i64, axis_ns: i64) {
        let before = self.places[process].map_or(Placement::UNMOVED, |place| place.placement);
        let placement = before.of_part(part_offset_ns).moved_to(axis_ns.into());
        let placement = placement.of_part(self.clocks[process].part_offset_ns.unwrap_or(0));
        self.places[process] = Some(Place { placement, alignment: Alignment::ByHand, anchor: None, error_ns: None });
    }

    /// Places those that have no place yet against those that have.
    pub fn place_the_rest(&mut self) {
        for process in self.order.clone() {
            if self.places[process].is_none() {
                self.places[process] = self.best_place(process);
            }
        }
    }

    fn best_place(&self, process: usize) -> Option<Place> {
        let anchors = || self.order.iter().filter_map(|&anchor| Some((anchor, self.places[anchor]?.placement)));
        let by_timer = || anchors().filter_map(|(anchor, at)| self.by_timer(process, anchor, at));
        by_timer()
            .find(|place| place.alignment == Alignment::Timer)
            .or_else(|| by_timer().next())
            .or_else(|| anchors().find_map(|(anchor, at)| self.by_uptime(process, anchor, at)))
            .or_else(|| self.by_wall_clock(process))
    }

    fn by_timer(&self, process: usize, anchor: usize, at: Placement) -> Option<Place> {
        let clock = self.clocks[process];
        let other = self.clocks[anchor];
        let lead = clock.timer_lead_over(other)?;
        let (alignment, error_ns) = if clock.machine.is_named_like(&other.machine) {
            (Alignment::Timer, TIMER_ERROR_NS)
        } else if clock.machine.is_built_like(&other.machine) {
            (Alignment::LikelyTimer, lead.worst_error_ns)
        } else {
            return None;
        };
        let placement = Placement::of_program(at.program_time_on_axis(lead.lead_ns), at.rate() * lead.rate);
        let placement = placement.of_part(clock.part_offset_ns.unwrap_or(0));
        Some(Place { placement, alignment, anchor: Some(anchor), error_ns: Some(error_ns) })
    }

    fn by_uptime(&self, process: usize, anchor: usize, at: Placement) -> Option<Place> {
        let (lead_ns, error_ns) = self.clocks[process].uptime_lead_over(self.clocks[anchor])?;
        let placement = self.unplaced(process).moved_to(at.on_axis(lead_ns).into());
        Some(Place { placement, alignment: Alignment::Uptime, anchor: Some(anchor), error_ns })
    }

    fn by_wall_clock(&self, process: usize) -> Option<Place> {
        let clock = self.clocks[process];
        let reference = self.clocks[self.reference?];
        let placement = self.unplaced(process).moved_to(clock.wall?.unix_ns - reference.wall?.unix_ns);
        let error_ns = clock.wall_error_against(reference);
        Some(Place { placement, alignment: Alignment::WallClock, anchor: self.reference, error_ns })
    }

    fn unplaced(&self, process: usize) -> Placement {
        Placement::UNMOVED.of_part(self.clocks[process].part_offset_ns.unwrap_or(0))
    }
}
