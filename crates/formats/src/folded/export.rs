//! Writes one metric of a session as folded stacks.

use std::io::{self, BufWriter, Write};

use tracedock_analysis::{Grouping, Recording, Stacks};
use tracedock_model::DiagnosticCode;

use crate::common::events::loss_note;
use crate::common::input::text::name_or_unnamed;
use crate::{Export, ExportOptions};

pub const EXPORT: Export = Export {
    name: "folded",
    content_type: "text/plain; charset=utf-8",
    extension: "folded",
    suits: |recording| Stacks::exist_in(recording),
    write,
};

fn write(recording: &dyn Recording, options: &ExportOptions, out: &mut dyn Write) -> io::Result<()> {
    let stacks = Stacks::new(recording, options.metric.as_deref())?.only_chosen();
    let mut out = BufWriter::with_capacity(64 << 10, out);
    // An agent's session is live for as long as it pushes, and scripts that read its lines expect no comment.
    let is_live = recording.about().loss.as_ref().is_some_and(|loss| loss.code == DiagnosticCode::Live);
    if let Some(note) = loss_note::of(recording).filter(|_| !is_live) {
        // Some tools know no comments, and skip only a line that does not end in a number.
        writeln!(out, "# {}.", String::from_iter(note.chars().map(plain)))?;
    }
    let mut piece = String::new();
    stacks.scan(Grouping::Frames, |chunk| {
        chunk.iter().try_for_each(|(stack, values)| {
            // A whole line may be gigabytes of one long name, so it is written a frame at a time.
            for (index, &frame) in stack.frames.iter().enumerate() {
                let name = name_or_unnamed(&recording.catalog().site(frame).name);
                piece.clear();
                if index > 0 {
                    piece.push(';');
                } else if name.starts_with('#') {
                    // A leading space keeps the line from being read as a comment.
                    piece.push(' ');
                }
                piece.extend(name.chars().map(plain));
                out.write_all(piece.as_bytes())?;
            }
            writeln!(out, " {}", values[0])
        })
    })?;
    out.flush()
}

/// Replaces the characters that would break a line, since the format has no escapes. `stackcollapse-perf.pl` also turns
/// a name's semicolons into colons.
fn plain(letter: char) -> char {
    match letter {
        ';' => ':',
        _ if letter.is_control() => ' ',
        _ => letter,
    }
}
