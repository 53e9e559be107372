//! The types of event that are read.

use strum::EnumString;

#[derive(Clone, Copy, PartialEq, Eq, Hash, EnumString)]
pub enum Kind {
    /// To the JDK, a thread that runs Java code. To async-profiler, its `event` of any kind.
    #[strum(serialize = "jdk.ExecutionSample")]
    ExecutionSample,
    /// A thread that runs or waits in a native method.
    #[strum(serialize = "jdk.NativeMethodSample")]
    NativeMethodSample,
    #[strum(serialize = "jdk.CPUTimeSample")]
    CpuTimeSample,
    /// One sample, or several of a thread that has not moved.
    #[strum(serialize = "profiler.WallClockSample")]
    WallClockSample,
    /// The allocation that began a thread-local buffer, which stands for all of that buffer.
    #[strum(serialize = "jdk.ObjectAllocationInNewTLAB")]
    AllocationInNewTlab,
    #[strum(serialize = "jdk.ObjectAllocationOutsideTLAB")]
    AllocationOutsideTlab,
    /// One of the allocations of the two kinds above, weighted with all that its thread allocated since the last sample.
    #[strum(serialize = "jdk.ObjectAllocationSample")]
    AllocationSample,
    /// A sampled allocation that was still alive when profiling stopped.
    #[strum(serialize = "profiler.LiveObject")]
    LiveObject,
    #[strum(serialize = "profiler.Malloc")]
    Malloc,
    #[strum(serialize = "jdk.JavaMonitorEnter")]
    MonitorEnter,
    #[strum(serialize = "jdk.JavaMonitorWait")]
    MonitorWait,
    #[strum(serialize = "jdk.ThreadPark")]
    ThreadPark,
    #[strum(serialize = "jdk.ThreadSleep")]
    ThreadSleep,
    #[strum(serialize = "jdk.VirtualThreadPinned")]
    VirtualThreadPinned,
    #[strum(serialize = "profiler.NativeLock")]
    NativeLock,
    #[strum(serialize = "jdk.GarbageCollection")]
    GarbageCollection,
    #[strum(serialize = "jdk.GCPhasePause")]
    GcPause,
    #[strum(serialize = "jdk.ActiveSetting")]
    ActiveSetting,
    #[strum(serialize = "jdk.JVMInformation")]
    JvmInformation,
    #[strum(serialize = "jdk.DataLoss")]
    DataLoss,
    #[strum(serialize = "jdk.CPUTimeSamplesLost")]
    CpuTimeSamplesLost,
}
