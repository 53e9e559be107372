//! The messages of Pyroscope's API, which `build.rs` generates from the `.proto` files beside this one.

use std::fmt::Display;
use std::sync::LazyLock;

use prost::Name;
use prost_reflect::{DescriptorPool, MessageDescriptor};
use serde::{Serialize, Serializer};

include!(concat!(env!("OUT_DIR"), "/querier.v1.rs"));

pub fn descriptor<T: Name>() -> MessageDescriptor {
    static POOL: LazyLock<DescriptorPool> = LazyLock::new(|| {
        let descriptors = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
        DescriptorPool::decode(&descriptors[..]).expect("the build checked the schema")
    });
    POOL.get_message_by_name(&T::full_name()).expect("the type was generated from the schema")
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// In JSON a 64-bit integer is a string, so that JavaScript keeps every digit.
fn as_string<S: Serializer>(number: &impl Display, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(number)
}

fn as_strings<S: Serializer, T: Display>(numbers: &[T], serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Text<T: Display>(#[serde(serialize_with = "as_string")] T);

    serializer.collect_seq(numbers.iter().map(Text))
}
