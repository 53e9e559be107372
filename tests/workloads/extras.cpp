// What features.cpp leaves out. Builds against Tracy 0.10.0 to 0.15.0; run it with TRACY_NO_EXIT=1.
//
// Stacks     the zone "with_stack", the message "stack message" and the pool "leaky" (3 blocks of 100 bytes, never
//            freed), all from the function record_stacks
// Samples    5, with the stack sampled_leaf, sampled_root
// GPU        context "calibrated": its clock runs at half the declared rate, so "gpu_scaled" (1000 ticks of 1 ns)
//            lasts 2000 ns. "gpu_untimed" never gets its times.
// Lock       "table", shared: 2 shared holds that overlap, then 1 exclusive
// Plot       "heap", in bytes: 1 point, and 1 NaN
// Thread     "named-late" names itself after its zone "early"
// Faults     "first" ends before "second", which began inside it; 1 unknown free; 1 double allocation
// Sections   from 0.14.0: "loading", in the category "phases"
// Fibers     with -DTRACY_FIBERS: the zone "on_fiber" begins on one thread and ends on another, in the fiber "job"

#include <cmath>
#include <cstdint>
#include <shared_mutex>
#include <thread>

#include "tracy/Tracy.hpp"
#include "tracy/TracyC.h"

extern "C" {

__attribute__((noinline)) void record_stacks() {
    static char heap[3][100];
    ZoneScopedNS("with_stack", 16);
    TracyMessageLS("stack message", 16);
    for (auto& block : heap) TracyAllocNS(block, 100, 16, "leaky");
}

__attribute__((noinline)) void sampled_leaf() { asm volatile("nop; nop; nop; nop; nop; nop; nop; nop"); }
__attribute__((noinline)) void sampled_root() { sampled_leaf(); }
}

namespace {

// Queues what system tracing would, without needing its privileges.
void send_sample() {
    using namespace tracy;
    auto* stack = static_cast<uint64_t*>(tracy_malloc(3 * sizeof(uint64_t)));
    stack[0] = 2;
    stack[1] = reinterpret_cast<uint64_t>(&sampled_leaf) + 4;
    stack[2] = reinterpret_cast<uint64_t>(&sampled_root) + 4;
    TracyLfqPrepare(QueueType::CallstackSample);
    MemWrite(&item->callstackSampleFat.time, Profiler::GetTime());
    MemWrite(&item->callstackSampleFat.thread, GetThreadHandle());
    MemWrite(&item->callstackSampleFat.ptr, reinterpret_cast<uint64_t>(stack));
    TracyLfqCommit;
}

void gpu() {
    static const ___tracy_source_location_data scaled = {"gpu_scaled", "gpu", __FILE__, __LINE__, 0};
    static const ___tracy_source_location_data untimed = {"gpu_untimed", "gpu", __FILE__, __LINE__, 0};
    const uint8_t context = 0, calibrated = 1, vulkan = 2;
    ___tracy_emit_gpu_new_context_serial({5000, 1.0f, context, calibrated, vulkan});
    ___tracy_emit_gpu_context_name_serial({context, "calibrated", 10});
    ___tracy_emit_gpu_calibration_serial({6000, 2000, context});
    ___tracy_emit_gpu_zone_begin_serial({uint64_t(uintptr_t(&scaled)), 0, context});
    ___tracy_emit_gpu_zone_end_serial({1, context});
    ___tracy_emit_gpu_zone_begin_serial({uint64_t(uintptr_t(&untimed)), 2, context});
    ___tracy_emit_gpu_zone_end_serial({3, context});
    ___tracy_emit_gpu_time_serial({7000, 0, context});
    ___tracy_emit_gpu_time_serial({8000, 1, context});
}

void shared_lock() {
    TracySharedLockable(std::shared_mutex, table);
    LockableName(table, "table", 5);
    table.lock_shared();
    std::thread([&] {
        { ZoneScopedN("early"); }
        table.lock_shared();
        table.unlock_shared();
        tracy::SetThreadName("named-late");
    }).join();
    table.unlock_shared();
    table.lock();
    table.unlock();
}

void plot() {
    static const char name[] = "heap";
    TracyPlotConfig(name, tracy::PlotFormatType::Memory, false, true, 0);
    TracyPlot(name, double(NAN));
    TracyPlot(name, int64_t(4096));
}

void faults() {
    TracyCZoneN(first, "first", 1);
    TracyCZoneN(second, "second", 1);
    TracyCZoneEnd(first);
    TracyCZoneEnd(second);

    static char twice[8], never[8];
    TracyAlloc(twice, 8);
    TracyAlloc(twice, 8);
    TracyFree(twice);
    TracyFree(never);
}

void sections() {
#ifdef TracySectionEnter
    TracySectionSetup(1, "phases");
    TracySectionLeave(TracySectionEnterCategory(1, "loading"));
#endif
}

void fibers() {
#ifdef TRACY_FIBERS
    static const char job[] = "job";
    TracyFiberEnter(job);
    TracyCZoneN(zone, "on_fiber", 1);
    TracyFiberLeave;
    std::thread([&] {
        TracyFiberEnter(job);
        TracyCZoneEnd(zone);
        TracyFiberLeave;
    }).join();
#endif
}

}  // namespace

int main() {
    record_stacks();
    for (int i = 0; i < 5; i++) send_sample();
    gpu();
    shared_lock();
    plot();
    faults();
    sections();
    fibers();
}
