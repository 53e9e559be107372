// A Tracy client that deadlocks once a server has connected. It kills itself after two minutes.
// The thread "loader" holds "cache" and waits for "disk", and the thread "saver" does the reverse, within the frame "job".

#include <unistd.h>

#include <atomic>
#include <mutex>
#include <thread>

#include "tracy/Tracy.hpp"

using Lock = LockableBase(std::mutex);

static std::atomic<int> holders;

static void TakeBoth(const char* thread, Lock& first, Lock& second) {
    tracy::SetThreadName(thread);
    ZoneScopedN("work");
    first.lock();
    holders++;
    while (holders < 2) usleep(1000);
    second.lock();
}

int main() {
    alarm(120);
    while (!TracyIsConnected) usleep(1000);
    TracyLockableN(std::mutex, cache, "cache");
    TracyLockableN(std::mutex, disk, "disk");
    FrameMarkStart("job");
    std::thread loader([&] { TakeBoth("loader", cache, disk); });
    std::thread saver([&] { TakeBoth("saver", disk, cache); });
    loader.join();
}
