//! The faults of JSON writers that the parser repairs, and the warning for each.

use tracedock_model::{Diagnostic, DiagnosticCode};

#[derive(Clone, Copy)]
pub enum Repair {
    /// Invalid UTF-8, a lone surrogate, or a string that was never escaped.
    Text,
    DecimalComma,
    /// A key with nothing after its colon.
    MissingValue,
}

impl Repair {
    const ALL: [Self; 3] = [Self::Text, Self::DecimalComma, Self::MissingValue];

    fn code_and_message(self) -> (DiagnosticCode, &'static str) {
        match self {
            Self::Text => (
                DiagnosticCode::InvalidText,
                "strings hold invalid UTF-8, which was replaced, or unknown escapes, so that their backslashes were \
                 kept as written",
            ),
            Self::DecimalComma => {
                (DiagnosticCode::LocalisedNumbers, "numbers hold a comma, which was read as a decimal mark")
            }
            Self::MissingValue => (DiagnosticCode::MissingValue, "keys have no value, which was read as null"),
        }
    }
}

/// For each kind of repair, how many were made and the offset of the first.
#[derive(Default)]
pub struct Repairs([Option<(u64, u64)>; Repair::ALL.len()]);

impl Repairs {
    pub fn note(&mut self, repair: Repair, offset: u64) {
        let (count, _) = self.0[repair as usize].get_or_insert((0, offset));
        *count += 1;
    }

    pub fn diagnostics(&self) -> impl Iterator<Item = Diagnostic> {
        Repair::ALL.into_iter().zip(self.0).filter_map(|(repair, made)| {
            let (count, offset) = made?;
            let (code, message) = repair.code_and_message();
            Some(code.warning(format!("{message}; the first is at byte {offset}")).times(count))
        })
    }
}
