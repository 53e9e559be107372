use crate::{Format, Head, Input, ReadError, Recorder};

pub struct Pyinstrument;

impl Format for Pyinstrument {
    fn name(&self) -> &'static str {
        "pyinstrument"
    }

    fn recognises(&self, _head: &Head) -> bool {
        false
    }

    fn read(&self, _input: &mut Input, _recorder: &Recorder) -> Result<(), ReadError> {
        Err(ReadError::unreadable("this format is not read yet"))
    }
}
