//! The items that a client sends, and how many bytes each takes in each protocol.

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub item: Item,
    /// The fixed fields, without the first byte.
    pub field_bytes: u8,
    pub tail: Tail,
}

/// The length that follows the fixed fields, and is itself followed by that many bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tail {
    None,
    U8,
    U16,
    U16Plus256,
    U32,
}

/// How a time delta is written. From protocol 82 each width starts where the next narrower one ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delta {
    Plain,
    Wide,
    U32,
    U16,
}

impl Delta {
    /// What is added to a delta that is not negative.
    pub fn bias(self) -> i64 {
        match self {
            Self::Plain | Self::U16 => 0,
            Self::U32 => 1 << 16,
            Self::Wide => (1 << 16) + (1 << 32),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item {
    ZoneBegin(Delta),
    ZoneBeginWithStack(Delta),
    // A begin whose source location came just before it, as a payload.
    ZoneBeginInline { stack: bool },
    ZoneEnd(Delta),
    ZoneText,
    ZoneName,
    ZoneValue,
    ZoneColor,
    ZoneValidation,
    ThreadContext,
    FiberEnter,
    FiberLeave,
    Message { literal: bool, color: bool, stack: bool },
    AppInfo,
    CrashReport,
    Crash,
    // Moves the stack payload to the current thread's slot.
    ThreadStack,
    // Moves the stack payload to the serial queue's slot.
    SerialStack,
    Sample(Delta),
    WaitSample(Delta),
    LockAnnounce,
    LockName,
    LockTerminate,
    LockWait { shared: bool },
    LockObtain { shared: bool },
    LockRelease { shared: bool },
    Alloc { named: bool, stack: bool },
    Free { named: bool },
    Discard,
    GpuContext,
    GpuContextName,
    GpuBegin { inline: bool, stack: bool, serial: bool },
    GpuEnd { serial: bool },
    GpuTime,
    GpuCalibration,
    GpuTimeSync,
    GpuAnnotation,
    PlotInt,
    PlotFloat,
    PlotDouble,
    PlotConfig,
    CpuUsage,
    Power,
    FrameMark,
    FrameStart,
    FrameEnd,
    Vsync,
    FrameImage,
    SectionEnter,
    SectionLeave,
    SectionSetup,
    ContextSwitch,
    ThreadWakeup,
    HardwareSample,
    Parameter,
    FirstString,
    SecondString,
    LocationPayload,
    StackPayload,
    ScriptStackPayload,
    PoolPayload,
    StringAnswer,
    ThreadNameAnswer,
    PlotNameAnswer,
    FrameNameAnswer,
    FiberNameAnswer,
    LocationAnswer,
    // Says how many `AddressFrame` items follow.
    AddressAnswer,
    AddressFrame,
    // What a client built without call stacks says when asked about an address.
    NoAnswer,
    Terminate,
    // An item that holds no event: a display hint, or the answer to a query that is never sent.
    Ignored,
}

struct Row {
    shape: Shape,
    since: u8,
    before: u8,
}

/// `size` counts the first byte, as Tracy's `QueueDataSize` does.
const fn row(item: Item, size: u8) -> Row {
    Row { shape: Shape { item, field_bytes: size - 1, tail: Tail::None }, since: 0, before: u8::MAX }
}

impl Row {
    const fn since(self, since: u8) -> Self {
        Self { since, ..self }
    }

    const fn before(self, before: u8) -> Self {
        Self { before, ..self }
    }

    const fn tail(self, tail: Tail) -> Self {
        Self { shape: Shape { tail, ..self.shape }, ..self }
    }
}

/// Tracy's `QueueType`, in order. An item's first byte is its position among the rows of its protocol.
const ROWS: &[Row] = {
    use Item::*;
    const fn message(literal: bool, color: bool, stack: bool) -> Item {
        Message { literal, color, stack }
    }
    const fn gpu_begin(inline: bool, stack: bool, serial: bool) -> Item {
        GpuBegin { inline, stack, serial }
    }
    &[
        row(ZoneText, 1),
        row(ZoneName, 1),
        row(message(false, false, false), 9).before(82),
        row(message(false, true, false), 12).before(82),
        row(message(false, false, true), 9).before(82),
        row(message(false, true, true), 12).before(82),
        row(message(false, false, false), 10).since(82),
        row(message(false, true, false), 13).since(82),
        row(message(false, false, true), 10).since(82),
        row(message(false, true, true), 13).since(82),
        row(AppInfo, 9),
        row(ZoneBeginInline { stack: false }, 9),
        row(ZoneBeginInline { stack: true }, 9),
        row(SerialStack, 1),
        row(ThreadStack, 1),
        row(ThreadStack, 1), // CallstackAlloc
        row(Sample(Delta::Plain), 13).before(82),
        row(Sample(Delta::Wide), 13).since(82),
        row(Sample(Delta::U32), 9).since(82),
        row(Sample(Delta::U16), 7).since(82),
        row(WaitSample(Delta::Plain), 13).before(82),
        row(WaitSample(Delta::Wide), 13).since(82),
        row(WaitSample(Delta::U32), 9).since(82),
        row(WaitSample(Delta::U16), 7).since(82),
        row(FrameImage, 10),
        row(ZoneBegin(Delta::Plain), 17).before(82),
        row(ZoneBegin(Delta::Wide), 17).since(82),
        row(ZoneBegin(Delta::U32), 13).since(82),
        row(ZoneBegin(Delta::U16), 11).since(82),
        row(ZoneBeginWithStack(Delta::Plain), 17).before(82),
        row(ZoneBeginWithStack(Delta::Wide), 17).since(82),
        row(ZoneBeginWithStack(Delta::U32), 13).since(82),
        row(ZoneBeginWithStack(Delta::U16), 11).since(82),
        row(ZoneEnd(Delta::Plain), 9).before(82),
        row(ZoneEnd(Delta::Wide), 9).since(82),
        row(ZoneEnd(Delta::U32), 5).since(82),
        row(ZoneEnd(Delta::U16), 3).since(82),
        row(LockWait { shared: false }, 17),
        row(LockObtain { shared: false }, 17),
        row(LockRelease { shared: false }, 13),
        row(LockWait { shared: true }, 17),
        row(LockObtain { shared: true }, 17),
        row(LockRelease { shared: true }, 17),
        row(LockName, 5),
        row(Alloc { named: false, stack: false }, 27),
        row(Alloc { named: true, stack: false }, 27),
        row(Free { named: false }, 21),
        row(Free { named: true }, 21),
        row(Alloc { named: false, stack: true }, 27),
        row(Alloc { named: true, stack: true }, 27),
        row(Free { named: false }, 21), // with a stack
        row(Free { named: true }, 21),  // with a stack
        row(Discard, 21).since(74),
        row(Discard, 21).since(74), // MemDiscardCallstack
        row(gpu_begin(false, false, false), 24),
        row(gpu_begin(false, true, false), 24),
        row(gpu_begin(true, false, false), 16),
        row(gpu_begin(true, true, false), 16),
        row(GpuEnd { serial: false }, 16),
        row(gpu_begin(false, false, true), 24),
        row(gpu_begin(false, true, true), 24),
        row(gpu_begin(true, false, true), 16),
        row(gpu_begin(true, true, true), 16),
        row(GpuEnd { serial: true }, 16),
        row(PlotInt, 25),
        row(PlotFloat, 21),
        row(PlotDouble, 25),
        row(ContextSwitch, 20).before(74),
        row(ThreadWakeup, 13).before(74),
        row(ContextSwitch, 23).since(74),
        row(ThreadWakeup, 16).since(74),
        row(GpuTime, 12),
        row(GpuContextName, 2),
        row(Ignored, 10).since(76), // GpuAnnotationName
        row(AddressAnswer, 10),
        row(Ignored, 13), // SymbolInformation
        row(Ignored, 1),  // ExternalNameMetadata
        row(Ignored, 1),  // SymbolCodeMetadata
        row(Ignored, 1),  // SourceCodeMetadata
        row(FiberEnter, 21).before(69),
        row(FiberEnter, 25).since(69),
        row(FiberLeave, 13),
        row(SectionEnter, 15).since(82),
        row(SectionLeave, 13).since(82),
        row(SectionSetup, 3).since(82),
        row(Terminate, 1),
        row(Ignored, 1), // KeepAlive
        row(ThreadContext, 5),
        row(GpuCalibration, 26),
        row(GpuTimeSync, 18).since(66),
        row(Crash, 1),
        row(CrashReport, 17),
        row(ZoneValidation, 5),
        row(ZoneColor, 4),
        row(ZoneValue, 9),
        row(FrameMark, 17),
        row(FrameStart, 17),
        row(FrameEnd, 17),
        row(Vsync, 13),
        row(LocationAnswer, 32),
        row(LockAnnounce, 22),
        row(LockTerminate, 13),
        row(Ignored, 17), // LockMark
        row(message(true, false, false), 17),
        row(message(true, true, false), 20),
        row(message(true, false, true), 17),
        row(message(true, true, true), 20),
        row(GpuContext, 28),
        row(AddressFrame, 17),
        row(CpuUsage, 13),
        row(Power, 25),
        row(Ignored, 17), // TidToPid
        row(HardwareSample, 17),
        row(HardwareSample, 17),
        row(HardwareSample, 17),
        row(HardwareSample, 17),
        row(HardwareSample, 17),
        row(HardwareSample, 17),
        row(PlotConfig, 16),
        row(Parameter, 18),
        row(NoAnswer, 1),
        row(Ignored, 5),             // AckSourceCodeNotAvailable
        row(Ignored, 1),             // AckSymbolCodeNotAvailable
        row(Ignored, 13).before(69), // CpuTopology
        row(Ignored, 17).since(69),
        row(FirstString, 1).tail(Tail::U16).before(82),
        row(SecondString, 1).tail(Tail::U16).before(82),
        row(FirstString, 1).tail(Tail::U16Plus256).since(82),
        row(SecondString, 1).tail(Tail::U16Plus256).since(82),
        row(FirstString, 1).tail(Tail::U8).since(82),
        row(SecondString, 1).tail(Tail::U8).since(82),
        row(PoolPayload, 9),
        row(Ignored, 9).since(69), // ThreadGroupHint
        row(GpuAnnotation, 24).since(76),
        row(StringAnswer, 9).tail(Tail::U16),
        row(ThreadNameAnswer, 9).tail(Tail::U16),
        row(PlotNameAnswer, 9).tail(Tail::U16),
        row(LocationPayload, 9).tail(Tail::U16),
        row(StackPayload, 9).tail(Tail::U16),
        row(ScriptStackPayload, 9).tail(Tail::U16),
        row(FrameNameAnswer, 9).tail(Tail::U16),
        row(Ignored, 9).tail(Tail::U32), // FrameImageData
        row(Ignored, 9).tail(Tail::U16), // ExternalName
        row(Ignored, 9).tail(Tail::U16), // ExternalThreadName
        row(Ignored, 9).tail(Tail::U32), // SymbolCode
        row(Ignored, 9).tail(Tail::U32), // SourceCode
        row(FiberNameAnswer, 9).tail(Tail::U16),
    ]
};

pub fn layout(protocol: u8) -> Box<[Option<Shape>; 256]> {
    let mut rows = ROWS.iter().filter(|row| (row.since..row.before).contains(&protocol));
    Box::new(std::array::from_fn(|_| rows.next().map(|row| row.shape)))
}
