use crate::{Format, Head, Input, ReadError, Recorder};

pub struct Callgrind;

impl Format for Callgrind {
    fn name(&self) -> &'static str {
        "callgrind"
    }

    fn recognises(&self, _head: &Head) -> bool {
        false
    }

    fn read(&self, _input: &mut Input, _recorder: &Recorder) -> Result<(), ReadError> {
        Err(ReadError::unreadable("this format is not read yet"))
    }
}
