//! Sorts files by the clock that they were timed on, since an upload may hold the runs of several machines or boots.

use std::io;

use tracedock_model::FileClock;

use crate::common::upload::dry_run;
use crate::common::upload::dry_run::Extent;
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
        if groups.iter().flatten().min() == groups.iter().flatten().max() {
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
    let mut timed: Vec<_> = clocks.into_iter().enumerate().filter_map(|(index, clock)| Some((index, clock?))).collect();
    timed.sort_by_key(|(_, clock)| clock.origin_ns);

    let mut members: Vec<(FileClock, Vec<usize>)> = Vec::new();
    for (index, clock) in timed {
        match members.last_mut().filter(|(shared, _)| shared.reads_like(&clock)) {
            Some((shared, indices)) => {
                shared.extend_to(&clock);
                indices.push(index);
            }
            None => members.push((clock, vec![index])),
        }
    }
    for (_, indices) in members {
        let first = indices.iter().copied().min();
        indices.into_iter().for_each(|index| groups[index] = first);
    }
    groups
}
