use crate::{Format, Head, Input, ReadError, Recorder};

pub struct Pstats;

impl Format for Pstats {
    fn name(&self) -> &'static str {
        "pstats"
    }

    fn recognises(&self, _head: &Head) -> bool {
        false
    }

    fn read(&self, _input: &mut Input, _recorder: &Recorder) -> Result<(), ReadError> {
        Err(ReadError::unreadable("this format is not read yet"))
    }
}
