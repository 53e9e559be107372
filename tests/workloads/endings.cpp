// A Tracy client that ends badly. Usage: endings MODE
// It waits up to 30 s for a server, emits 100 zones named "plain", and then:
//
//   return   returns from main. With -DTRACY_NO_CALLSTACK, clients up to 0.14.0 never answer a source-file query.
//   sample   sends one stack sample and returns. With -DTRACY_NO_CALLSTACK its frames are never resolved.
//   open     returns while another thread is inside the zone "never_ends".
//   exit     calls exit(0) inside the zone "exiting".
//   crash    dereferences null inside the zone "crashing".
//   steady   emits a zone "tick" every 10 ms, and returns once the server has hung up.
//   signal   returns once it has had SIGUSR1.
//   stuck    sleeps for 60 s inside the zone "stuck": kill it, stop it, or kill the server.
//
// Under Tracy's own server, "sample" hangs at exit when built with
//   -DTRACY_ON_DEMAND -DTRACY_NO_CALLSTACK -DTRACY_NO_CODE_TRANSFER -DTRACY_NO_SAMPLING

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <string>
#include <thread>

#include "tracy/Tracy.hpp"

// Queues what system tracing would, without needing its privileges.
static void SendStackSample() {
    using namespace tracy;
    auto* stack = static_cast<uint64_t*>(tracy_malloc(3 * sizeof(uint64_t)));
    stack[0] = 2;
    stack[1] = reinterpret_cast<uint64_t>(&SendStackSample) + 4;
    stack[2] = reinterpret_cast<uint64_t>(&usleep) + 4;
    TracyLfqPrepare(QueueType::CallstackSample);
    MemWrite(&item->callstackSampleFat.time, Profiler::GetTime());
    MemWrite(&item->callstackSampleFat.thread, GetThreadHandle());
    MemWrite(&item->callstackSampleFat.ptr, reinterpret_cast<uint64_t>(stack));
    TracyLfqCommit;
}

int main(int argc, char** argv) {
    if (argc != 2) return 2;
    const std::string mode = argv[1];
    static std::atomic<bool> signalled;
    signal(SIGUSR1, [](int) { signalled = true; });
    for (int i = 0; i < 3000 && !TracyIsConnected; i++) usleep(10000);
    usleep(100000);
    for (int i = 0; i < 100; i++) {
        ZoneScopedN("plain");
    }

    if (mode == "sample") {
        SendStackSample();
    } else if (mode == "steady") {
        while (TracyIsConnected) {
            ZoneScopedN("tick");
            usleep(10000);
        }
    } else if (mode == "open") {
        std::thread([] {
            ZoneScopedN("never_ends");
            for (;;) sleep(1);
        }).detach();
        usleep(100000);
    } else if (mode == "exit") {
        ZoneScopedN("exiting");
        exit(0);
    } else if (mode == "crash") {
        ZoneScopedN("crashing");
        *static_cast<volatile int*>(nullptr) = 1;
    } else if (mode == "signal") {
        while (!signalled) usleep(10000);
    } else if (mode == "stuck") {
        ZoneScopedN("stuck");
        sleep(60);
    } else if (mode != "return") {
        return 2;
    }
}
