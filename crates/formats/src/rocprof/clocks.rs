//! Sorts files by the clock that they were timed on, since an upload may hold the runs of several machines or boots.

use std::io;

use itertools::Itertools;
use tracedock_model::FileClock;

use crate::common::upload::dry_run::{self, Extent};
use crate::{Format, Recorder, UploadedFile};

/// Each file's group, which is the index of the first file with times on the same clock. It is 0 for all if there is
/// only one clock.
pub fn groups(format: &dyn Format, files: &[UploadedFile], recorder: &Recorder) -> io::Result<Vec<usize>> {
    // The files of a long run may start far apart, so only their whole ranges can show that they are unrelated.
    let mut groups = Vec::new();
    for extent in [Extent::FirstEvents, Extent::Whole] {
        let clock_of = |file| dry_run::clock(file, recorder, extent, |input, scratch| format.read(input, scratch));
        let clocks = if files.len() > 1 { files.iter().map(clock_of).collect::<io::Result<_>>()? } else { Vec::new() };
        groups = groups_of_timed(clocks);
        if groups.iter().flatten().all_equal() {
            return Ok(vec![0; files.len()]);
        }
    }
    // A file with no times goes with the one whose name is most like its own.
    let by_name = |file: &UploadedFile| {
        let likeness = |other: &UploadedFile| {
            file.name().bytes().zip(other.name().bytes()).take_while(|(ours, theirs)| ours == theirs).count()
        };
        files.iter().zip(&groups).filter_map(|(other, group)| Some((likeness(other), (*group)?))).max()
    };
    let complete = |(file, group): (_, &Option<usize>)| group.or_else(|| Some(by_name(file)?.1)).unwrap_or(0);
    Ok(files.iter().zip(&groups).map(complete).collect())
}

/// The group of each file that has a clock.
fn groups_of_timed(clocks: Vec<Option<FileClock>>) -> Vec<Option<usize>> {
    let mut groups = vec![None; clocks.len()];
    let timed = clocks.into_iter().enumerate().filter_map(|(index, clock)| Some((index, clock?)));
    let mut timed = timed.sorted_by_key(|(_, clock)| clock.origin_ns).peekable();
    while let Some((index, mut shared)) = timed.next() {
        let mut members = vec![index];
        while let Some((index, clock)) = timed.next_if(|(_, clock)| shared.reads_like(clock)) {
            shared.extend_to(&clock);
            members.push(index);
        }
        let first = members.iter().copied().min();
        members.into_iter().for_each(|index| groups[index] = first);
    }
    groups
}
