//! The field numbers that are read or written, from `protos/perfetto/trace/` in Perfetto's repository.

/// `Trace`'s only field.
pub const TRACE_PACKET: u32 = 1;

macro_rules! numbers {
    ($($(#[$doc:meta])* $module:ident: $type:ty { $($name:ident = $number:expr),* $(,)? })*) => {$(
        $(#[$doc])*
        pub mod $module {
            $(pub const $name: $type = $number;)*
        }
    )*};
}

numbers! {
    /// `TracePacket`, and `TracePacketDefaults` whose numbers are the same.
    packet: u32 {
        FTRACE_EVENTS = 1,
        CHROME_EVENTS = 5,
        CLOCK_SNAPSHOT = 6,
        TIMESTAMP = 8,
        SEQUENCE_ID = 10,
        TRACK_EVENT = 11,
        INTERNED_DATA = 12,
        SEQUENCE_FLAGS = 13,
        TRACE_CONFIG = 33,
        TRACE_STATS = 35,
        SYNCHRONIZATION_MARKER = 36,
        INCREMENTAL_STATE_CLEARED = 41,
        PREVIOUS_PACKET_DROPPED = 42,
        THREAD_DESCRIPTOR = 44,
        COMPRESSED_PACKETS = 50,
        CLOCK_ID = 58,
        DEFAULTS = 59,
        TRACK_DESCRIPTOR = 60,
        FIRST_ON_SEQUENCE = 87,
        ZSTD_COMPRESSED_PACKETS = 133,
    }
    /// `ChromeEventBundle`, and the `ChromeMetadata` in it. Perfetto lists those on its page of information.
    chrome_events: u32 { METADATA = 2, NAME = 1, STRING_VALUE = 2 }
    sequence_flag: u64 { STATE_CLEARED = 1, NEEDS_STATE = 2 }
    /// `TrackEvent`, and `TrackEventDefaults` whose numbers are the same.
    track_event: u32 {
        TIMESTAMP_DELTA_US = 1,
        CATEGORY_IIDS = 3,
        DEBUG_ANNOTATIONS = 4,
        LEGACY_EVENT = 6,
        TYPE = 9,
        NAME_IID = 10,
        TRACK_UUID = 11,
        EXTRA_COUNTER_VALUES = 12,
        TIMESTAMP_ABSOLUTE_US = 16,
        LOG_MESSAGE = 21,
        CATEGORIES = 22,
        NAME = 23,
        COUNTER_VALUE = 30,
        EXTRA_COUNTER_TRACKS = 31,
        SOURCE_LOCATION = 33,
        SOURCE_LOCATION_IID = 34,
        FLOW_IDS_OLD = 36,
        TERMINATING_FLOW_IDS_OLD = 42,
        DOUBLE_COUNTER_VALUE = 44,
        EXTRA_DOUBLE_COUNTER_TRACKS = 45,
        EXTRA_DOUBLE_COUNTER_VALUES = 46,
        FLOW_IDS = 47,
        TERMINATING_FLOW_IDS = 48,
    }
    event_type: u64 { BEGIN = 1, END = 2, INSTANT = 3, COUNTER = 4 }
    /// `TrackEvent.LegacyEvent`, which carries what Chrome's JSON events did.
    legacy: u32 {
        NAME_IID = 1,
        PHASE = 2,
        DURATION_US = 3,
        UNSCOPED_ID = 6,
        ID_SCOPE = 7,
        BIND_ID = 8,
        LOCAL_ID = 10,
        GLOBAL_ID = 11,
        BIND_TO_ENCLOSING = 12,
        FLOW_DIRECTION = 13,
        PID_OVERRIDE = 18,
        TID_OVERRIDE = 19,
    }
    flow_direction: u64 { IN = 1, OUT = 2, IN_AND_OUT = 3 }
    log_message: u32 { BODY_IID = 2, PRIORITY = 3 }
    /// `DebugAnnotation`.
    annotation: u32 {
        NAME_IID = 1,
        BOOL = 2,
        UINT = 3,
        INT = 4,
        DOUBLE = 5,
        STRING = 6,
        POINTER = 7,
        NESTED = 8,
        JSON = 9,
        NAME = 10,
        DICT_ENTRIES = 11,
        ARRAY_VALUES = 12,
        STRING_IID = 17,
    }
    /// `DebugAnnotation.NestedValue`.
    nested: u32 { DICT_KEYS = 2, DICT_VALUES = 3, ARRAY_VALUES = 4, INT = 5, DOUBLE = 6, BOOL = 7, STRING = 8 }
    /// `InternedData`.
    interned: u32 {
        CATEGORIES = 1,
        EVENT_NAMES = 2,
        ANNOTATION_NAMES = 3,
        SOURCE_LOCATIONS = 4,
        LOG_MESSAGE_BODIES = 20,
        ANNOTATION_STRINGS = 29,
    }
    /// An entry of `InternedData` that is a string.
    entry: u32 { IID = 1, TEXT = 2 }
    source_location: u32 { FILE = 2, FUNCTION = 3, LINE = 4 }
    /// `TrackDescriptor`.
    descriptor: u32 {
        UUID = 1,
        NAME = 2,
        PROCESS = 3,
        THREAD = 4,
        PARENT_UUID = 5,
        COUNTER = 8,
        STATIC_NAME = 10,
        ATRACE_NAME = 13,
        DESCRIPTION = 14,
        SIBLING_MERGE_BEHAVIOR = 15,
    }
    merge_behavior: u64 { NONE = 2 }
    process: u32 { PID = 1, CMDLINE = 2, NAME = 6 }
    thread: u32 { PID = 1, TID = 2, NAME = 5, REFERENCE_TIMESTAMP_US = 6 }
    /// `CounterDescriptor`.
    counter: u32 { TYPE = 1, CATEGORIES = 2, UNIT = 3, MULTIPLIER = 4, IS_INCREMENTAL = 5, UNIT_NAME = 6 }
    /// `ClockSnapshot`.
    snapshot: u32 { CLOCKS = 1, PRIMARY_CLOCK = 2 }
    /// `ClockSnapshot.Clock`.
    clock: u32 { ID = 1, TIMESTAMP = 2, IS_INCREMENTAL = 3, MULTIPLIER_NS = 4 }
    clock_id: u64 { REALTIME = 1, MONOTONIC = 3, BOOTTIME = 6 }
    /// `TraceStats`.
    stats: u32 { BUFFERS = 1 }
    buffer_stats: u32 { CHUNKS_OVERWRITTEN = 3, CHUNKS_DISCARDED = 18, WRITER_PACKET_LOSS = 19 }
}

/// The values of `CounterDescriptor.Unit`, with Tracedock's names for them.
pub const UNITS: [(u64, &str); 3] = [(1, "ns"), (2, "count"), (3, "bytes")];

/// Payloads of a packet that hold a profile or a timeline, and are not read.
pub const UNREAD_PAYLOADS: [(u32, &str); 14] = [
    (packet::FTRACE_EVENTS, "ftrace events"),
    (packet::CHROME_EVENTS, "Chrome's old event bundles"),
    (7, "system statistics"),
    (9, "process statistics"),
    (37, "heap profiles"),
    (39, "Android log lines"),
    (52, "GPU counters"),
    (53, "GPU render stages"),
    (54, "Chrome's stack samples"),
    (56, "heap graphs"),
    (66, "perf samples"),
    (76, "frame timelines"),
    (95, "ETW events"),
    (135, "stack samples"),
];
