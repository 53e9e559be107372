use crate::{Format, Head, Input, ReadError, Recorder};

pub struct Jfr;

impl Format for Jfr {
    fn name(&self) -> &'static str {
        "jfr"
    }

    fn recognises(&self, _head: &Head) -> bool {
        false
    }

    fn read(&self, _input: &mut Input, _recorder: &Recorder) -> Result<(), ReadError> {
        Err(ReadError::unreadable("this format is not read yet"))
    }
}
