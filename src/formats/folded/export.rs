//! Writes one metric of a session as folded stacks.

use std::io::{self, BufWriter, Write};

use crate::formats::text::name_or_unnamed;
use crate::formats::{Export, ExportOptions};
use crate::model::{Grouping, Recording, Stacks};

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
    let mut line = String::new();
    stacks.scan(Grouping::Frames, |chunk| {
        chunk.iter().try_for_each(|(stack, values)| {
            line.clear();
            for (index, &frame) in stack.frames.iter().enumerate() {
                line.extend((index > 0).then_some(';'));
                line.extend(name_or_unnamed(&recording.catalog().site(frame).name).chars().map(plain));
            }
            // It would be a comment otherwise.
            let indent = if line.starts_with('#') { " " } else { "" };
            writeln!(out, "{indent}{line} {}", values[0])
        })
    })?;
    out.flush()
}

/// The format has no escapes. `stackcollapse-perf.pl` also turns a name's semicolons into colons.
fn plain(letter: char) -> char {
    match letter {
        ';' => ':',
        _ if letter.is_control() => ' ',
        _ => letter,
    }
}
