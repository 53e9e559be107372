//! Every kind of trouble that Tracedock reports. The table in `docs/diagnostics.md` is made from these doc comments.

use serde::{Deserialize, Serialize};
use strum::{AsRefStr, Display, EnumIter, EnumMessage, EnumString};

/// A variant's name in snake case is stored with sessions and shown by the API, so it never changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, AsRefStr, Display, EnumIter, EnumMessage, EnumString)]
#[serde(from = "String", into = "String")]
#[strum(serialize_all = "snake_case")]
pub enum DiagnosticCode {
    /// A number such as `1,234` can be read two ways, and nothing in the file decides. The message says which was
    /// taken.
    AmbiguousNumber,
    /// Nothing tells whether two snapshots are of one process, so the later one replaces the earlier.
    AmbiguousProcess,
    /// The command only appended to a file, so what it held before the run was left out.
    AppendedFile,
    /// A record is not valid, and was skipped.
    BadRecord,
    /// A row lacks cells or has too many, and was skipped.
    BadRow,
    /// A sample is not valid, and was skipped.
    BadSample,
    /// An OpenTelemetry span is not valid, and was skipped.
    BadSpan,
    /// A call or a kernel has no times, or times that a spreadsheet rounded. Or a sample's times were merged into its first.
    BadTimes,
    /// A cell, a counter's value or a call's cost is not a usable number.
    BadValue,
    /// The server refused a batch for good, so the sender gave it up.
    BatchRefused,
    /// Some of a stream's numbered batches never came. They can still be sent.
    BatchesMissing,
    /// A kernel begins before its dispatch, so its duration is suspect.
    BeginsBeforeDispatch,
    /// A pycrunch-trace file has stray bytes between records. On its own this costs no events.
    BrokenFraming,
    /// VizTracer's buffer overflowed and dropped the oldest events.
    BufferOverflow,
    /// The Tracy program was captured before, and cannot safely be captured again.
    ClientAlreadyCaptured,
    /// The Tracy program's port is open, but another profiler may be connected to it.
    ClientBusy,
    /// The Tracy program crashed.
    ClientCrashed,
    /// No Tracy program could be reached at the address.
    ClientNotFound,
    /// The Tracy program stopped sending or answering, and was released.
    ClientStalled,
    /// The Tracy program's connection closed before it had finished.
    ClientVanished,
    /// A file is placed among the others by a time of day that is known only to the second.
    CoarseClock,
    /// A perf.data or Memray file could not be converted. It is left where it is.
    ConversionFailed,
    /// A stored batch fails its checks, so its events are missing.
    DamagedBatch,
    /// A table of a rocprofiler database cannot be read to its end.
    DamagedTable,
    /// The most deeply nested parts of a Perfetto annotation were left out.
    DeepAnnotation,
    /// A pprof file has negative values, so it is read as one profile less another.
    DifferenceProfile,
    /// A file is taken to share the clock of another, although their events are far apart.
    DistantFile,
    /// An address was allocated twice. The first block counts as freed.
    DoubleAllocation,
    /// A file repeats another of the same run.
    DuplicateFile,
    /// A file still begins as it did before the run, so it may hold the events of earlier runs.
    EarlierContents,
    /// A file is empty, or holds only zero bytes.
    EmptyFile,
    /// A pycrunch-trace file has fewer events than were traced.
    EventsLost,
    /// A thread left a fiber without being in one.
    FiberNotEntered,
    /// A file that may be the run's profile was not sent. The message says why.
    FileLeftOut,
    /// The server refused a run's files for good, so the sender gave them up.
    FilesRefused,
    /// There were too many calls to match them all with their kernels and copies.
    FlowsDropped,
    /// A GPU query id was used again before its time came, so the earlier zone stays open.
    GpuQueryReused,
    /// The times of a call or a kernel make no sense, so it has no span.
    ImpossibleTimes,
    /// The file was downloaded from a session that was not complete.
    IncompleteSource,
    /// An event of a Chrome trace, or a marker of a Firefox profile, lacks what is needed to use it.
    InvalidEvent,
    /// The JSON is damaged, and reading went on at the next event.
    InvalidJson,
    /// Bytes that are not UTF-8 were replaced, or unknown escapes were kept as written.
    InvalidText,
    /// A `.tracy` file has text that is not UTF-8, which was replaced.
    InvalidUtf8,
    /// A recording's `keep_if` cannot be judged for this part, so the part is kept.
    KeepIfFailed,
    /// A name in `keep_if` has not occurred in the recording so far, and may be misspelt.
    KeepIfNameUnseen,
    /// A pycrunch-trace record came too late to be put in its place. Its steps are kept, out of order.
    LateRecord,
    /// A file continues an earlier snapshot of the same process, which it replaces.
    LaterSnapshot,
    /// A limit was reached, and the rest was not read. The message names the flag.
    LimitExceeded,
    /// The session was still receiving. Only downloads carry this code.
    Live,
    /// Numbers in JSON hold a comma, which was read as a decimal mark.
    LocalisedNumbers,
    /// A lock was released that was not held.
    LockNotHeld,
    /// Scalene did not measure memory in this run.
    MemoryNotMeasured,
    /// A key was left out, because the session's metadata is full.
    MetadataTooLarge,
    /// An end event names no open span, and ended the innermost one.
    MisnamedEnd,
    /// A zone ended before one that began inside it. Durations are right, and self times there are not.
    MisnestedZone,
    /// The run did not write a file that `--collect` names.
    MissingFile,
    /// Samples refer to frames that the file lacks.
    MissingFrames,
    /// An strace log has a call whose result never came.
    MissingResult,
    /// Complete events of a Chrome trace lack a usable start or duration.
    MissingTime,
    /// Keys in JSON have no value, which was read as null.
    MissingValue,
    /// A V8 profile has different numbers of samples and of time deltas.
    MissingWeights,
    /// Running totals and windows of one metric came together, and cannot be added.
    MixedProfiles,
    /// The list of diagnostics is full. The count says how many more there were.
    MoreDiagnostics,
    /// An event ends before it starts, and is kept with no length.
    NegativeDuration,
    /// Spans that are nested deeper than `--max-depth` are shown side by side.
    NestingTooDeep,
    /// The file is the stub that rocprof leaves when it traced no API.
    NoApiTrace,
    /// An strace log has no durations, for which strace needs `-T`.
    NoDurations,
    /// The source holds no events. The message gives the likely cause, where one is known.
    NoEvents,
    /// The last row has no line end, so its last value may be cut short.
    NoFinalNewline,
    /// A profile holds no samples.
    NoSamples,
    /// Scalene's stacks account for less than half of the time of its lines.
    NoStackTimes,
    /// Stack frames are raw addresses. The message says how to get their names.
    NoSymbols,
    /// An strace log has no start times, for which strace needs `-ttt`.
    NoTimestamps,
    /// Counter values that are NaN or infinite were left out.
    NonFiniteValue,
    /// What listens on the port is not a Tracy program.
    NotATracyClient,
    /// Data of a kind that is not kept, such as Tracy's context switches or the other events of a JFR file.
    NotStored,
    /// The run reached no Tracy program and wrote no profile.
    NothingCaptured,
    /// The run wrote none of the files that were looked for, or perf wrote to its output instead.
    NothingCollected,
    /// Two CPU profiles cover the same time on one thread, so the later one's samples there were left out.
    OverlappingProfiles,
    /// Earlier parts of a recording were deleted to make room. The message says which, and names the flag that decides.
    PartsDeleted,
    /// Plot values that are NaN or infinite were left out.
    PlotNotFinite,
    /// The run ended while some of its processes ran on. `--linger` waits longer.
    ProcessesLeftRunning,
    /// The profiler itself dropped data while it recorded.
    ProducerLostData,
    /// The command could not be started.
    ProgramNotStarted,
    /// A Tracy program's stream is not valid from some byte on.
    ProtocolError,
    /// rcprof saw no GPU work and wrote no result.
    RcprofNoResult,
    /// Times from `strace -r` cannot place the files of a run against each other.
    RelativeTimes,
    /// `tracedock run` was killed before the run ended.
    RelayStopped,
    /// Two files or tracks hold the same samples, which count once.
    RepeatedProfile,
    /// OpenTelemetry spans that were sent again in another request count once.
    RepeatedSpan,
    /// rocprof could not run `rocm_agent_enumerator`, so it found no GPU.
    RocmAgentEnumeratorMissing,
    /// rocprof did not find a hardware block that its metrics name.
    RocprofBadBlockName,
    /// rocprof found no GPU that it knows.
    RocprofUnsupportedDevice,
    /// Counts or weights with a fraction were rounded to whole numbers.
    RoundedCounts,
    /// A pushed profile has larger totals and an earlier time than the one before it.
    RunningTotalClock,
    /// Scraped running totals could not be compared with those before, so the growth between them is left out.
    RunningTotalGap,
    /// A pushed or scraped running total fell, so its process is taken to have restarted.
    RunningTotalReset,
    /// The first profile of running totals counts in full if it was pushed, and not at all if it was scraped.
    RunningTotalStart,
    /// Scalene took a frame's name for a path, which Windows refused.
    ScaleneBadFileName,
    /// The program ended before Scalene had enough samples.
    ScaleneTooShort,
    /// Some scrapes of a profile failed or were not made.
    ScrapeMissed,
    /// Secrets in the events or the files were replaced by stars.
    SecretsMasked,
    /// Tracedock stopped during the capture. What it had committed is kept.
    ServerStopped,
    /// The files come from several machines, whose clocks are unrelated.
    SeveralHosts,
    /// Snapshots are taken to be of different processes, and are added.
    SeveralProcesses,
    /// An upload holds several pycrunch-trace recordings, each with its own clock.
    SeveralRecordings,
    /// An event of a Perfetto trace is of a kind that is not read, or builds on data that was lost.
    SkippedEvent,
    /// A Chrome trace has events or sections of a kind that is not read.
    SkippedEvents,
    /// A line of text is no part of the format, and was skipped.
    SkippedLine,
    /// Counter values of a Chrome trace that are not finite numbers were skipped.
    SkippedValues,
    /// The sender's spool had no room while the server took nothing, so events were dropped.
    SpoolFull,
    /// The outermost frames of a deep stack were left out, by Tracedock or by the profiler.
    StackShortened,
    /// A traced function called itself, and its new recording deleted the start of the outer one.
    StartOverwritten,
    /// rocprofiler's statistics count other calls than its trace holds.
    StatsDiffer,
    /// The capture was stopped while the program ran on.
    StoppedByRequest,
    /// The server could not store the rest of the capture.
    StorageFailed,
    /// strace wrote a message of its own into the log.
    StraceNotice,
    /// The sender went quiet without finishing. It can still send batches and finish.
    StreamTimedOut,
    /// The process that supervises the command was killed, so the command's end was not seen.
    SupervisorKilled,
    /// A name or a zone's text was cut to `--max-name-length`.
    TextShortened,
    /// Only the first 100,000 waits, holds, frames and sections that are under way are shown.
    TooManyOpenIntervals,
    /// Only the first 100,000 running spans are shown.
    TooManyOpenSpans,
    /// A pycrunch-trace record breaks off. The whole events before that byte are kept.
    TornRecord,
    /// A very large or deep OpenTelemetry trace is linked in parts, so some spans may be shown as roots.
    TraceTooLarge,
    /// A Tracy program of the run was not captured.
    TracyProgramMissed,
    /// A Tracy program was captured although the command did not start it.
    TracyProgramMistaken,
    /// A `.tracy` file has bytes after its end.
    TrailingData,
    /// A Chrome trace is followed by text that holds no events.
    TrailingText,
    /// The file or the upload ends early. Every whole event before that is kept.
    Truncated,
    /// Nothing relates a file's clock to those of the other files, so it starts at 0.
    UnalignedClock,
    /// An RCP marker never ends, or ends without a beginning.
    UnbalancedMarkers,
    /// The sender sent more batches than it declared. They are kept.
    UndeclaredBatches,
    /// The row under a table's header has no number, and is taken for a row of units.
    UnitsRow,
    /// Nothing relates one of a Perfetto trace's clocks to the others, so its events may be out of place.
    UnknownClock,
    /// A file is in no format that is read, or is a link in an archive.
    UnknownFile,
    /// A pprof stack refers to a location or a function that the profile does not define.
    UnknownFrame,
    /// A block was freed that was not seen to be allocated.
    UnknownFree,
    /// GPU events of a context that was never declared were left out.
    UnknownGpuContext,
    /// A GPU time came for no known zone.
    UnknownGpuQuery,
    /// A pprof label refers to a string that the profile does not hold, and is left out.
    UnknownLabel,
    /// A Perfetto event refers to an interned name that the trace does not define.
    UnknownName,
    /// The program was built with a release of Tracy that is not supported.
    UnknownProtocol,
    /// A rocprofiler database has a schema version that is not known.
    UnknownVersion,
    /// An end event has no begin before it, so it has no span.
    UnmatchedEnd,
    /// Flow events with no partner were skipped.
    UnmatchedFlow,
    /// Calls whose start is not in the file have no span.
    UnpairedExits,
    /// A frame started twice, or ended without a start.
    UnpairedFrame,
    /// A section was entered twice, or left without being entered.
    UnpairedSection,
    /// A Perfetto trace has data other than track events, which is not read.
    UnreadData,
    /// A rocprofiler JSON file has records of a kind that is not read.
    UnreadRecords,
    /// Some bytes of a file cannot be read. The message says which.
    UnreadableData,
    /// A file or a folder of the run cannot be opened.
    UnreadableFile,
    /// The capture ended before the program gave some names, so placeholders stand in.
    UnresolvedNames,
    /// The upload of a growing file broke off. A later session holds all of it, unless the file was replaced meanwhile.
    UploadBrokeOff,
    /// Following ended while the file was still open for writing, so its end may be missing.
    WriterStillRunning,
    /// Text has been overwritten with zero bytes from some point on.
    ZeroedData,
    /// A zone that was not open was ended or annotated.
    ZoneNotOpen,
    /// Zones that are nested deeper than `--max-depth` were left out.
    ZoneTooDeep,
    /// A sender's own code, or that of a later release.
    #[strum(default, transparent)]
    Other(String),
}

impl DiagnosticCode {
    pub fn as_str(&self) -> &str {
        self.as_ref()
    }
}

impl From<String> for DiagnosticCode {
    fn from(code: String) -> Self {
        Self::from(code.as_str())
    }
}

impl From<DiagnosticCode> for String {
    fn from(code: DiagnosticCode) -> Self {
        code.to_string()
    }
}
