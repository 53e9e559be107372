use crate::{Format, Head, Input, ReadError, Recorder};

pub struct HeapProfile;

impl Format for HeapProfile {
    fn name(&self) -> &'static str {
        "heapprofile"
    }

    fn recognises(&self, _head: &Head) -> bool {
        false
    }

    fn read(&self, _input: &mut Input, _recorder: &Recorder) -> Result<(), ReadError> {
        Err(ReadError::unreadable("this format is not read yet"))
    }
}
