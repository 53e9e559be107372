//! Shapes of events that several formats have, and their translation to and from the model's.

pub mod begin_end;
pub mod lanes;
pub mod loss_note;
pub mod seen_profiles;
pub mod stack_tree;
