//! Sorts files by the clock that they were timed on, since an upload may hold the runs of several machines or boots.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use tracedock_model::FileClock;

use super::read_file;
use super::run::Run;
use crate::common::upload::dry_run;
use crate::common::upload::dry_run::Extent;
use crate::{Input, Recorder, UploadedFile};

/// For each file, the index of the first one that has times on its clock. It is 0 for all if there is only one clock.
pub fn groups(files: &[UploadedFile], recorder: &Recorder) -> io::Result<Vec<usize>> {
    // The files of a long run may start far apart, so only their whole ranges can show that they are unrelated.
    let mut groups = Vec::new();
    for extent in [Extent::FirstEvents, Extent::Whole] {
        groups = if files.len() > 1 { groups_of_timed(files, recorder, extent)? } else { Vec::new() };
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

fn groups_of_timed(files: &[UploadedFile], recorder: &Recorder, extent: Extent) -> io::Result<Vec<Option<usize>>> {
    let read_alone = |input: &mut Input, scratch: &Recorder| {
        let run = Rc::new(RefCell::new(Run::new(scratch, 1)));
        let result = read_file(input, &run);
        run.borrow_mut().finish(result)
    };
    let mut timed = Vec::new();
    for (index, file) in files.iter().enumerate() {
        timed.extend(dry_run::clock(file, recorder, extent, read_alone)?.map(|clock| (index, clock)));
    }
    timed.sort_by_key(|(_, clock)| clock.origin_ns());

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
    let mut groups = vec![None; files.len()];
    for (_, indices) in members {
        let first = indices.iter().copied().min();
        indices.into_iter().for_each(|index| groups[index] = first);
    }
    Ok(groups)
}
