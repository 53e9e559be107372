// A Tracy client whose work lasts across any cut. It starts once a server has connected, and kills itself after two minutes.
// Run: soak ROUNDS [hitch|crash|hang ROUND]. With 0 rounds it goes on until it is killed.
//
// The zone "soak", a hold of "world" and 10 blocks of 1000 bytes last the whole run; one of the blocks is never freed.
// A round takes 5 ms or more. It is a frame with these in it, which each round has once:
//   the zone "round", with the round's number as its value, and inside it a zone whose name "task N" no other has;
//   a message, a point of the plot "rounds", a hold of a lock that is then destroyed, and a block that the next round frees.
// The thread "worker" meanwhile makes 20 zones "step" for each round, inside the zone "work".
// In the round that is named, a hitch takes 1.5 s, a crash aborts, and a hang never ends.

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <string>
#include <thread>

#include "tracy/Tracy.hpp"

static std::atomic<int> started;
static std::atomic<bool> isOver;
static char blocks[12];

static void Work() {
    tracy::SetThreadName("worker");
    ZoneScopedN("work");
    for (int done = 0; !isOver || done < started;) {
        if (done == started) {
            usleep(500);
            continue;
        }
        for (int i = 0; i < 20; i++) {
            ZoneScopedN("step");
        }
        done++;
    }
}

static void Round(int round, const std::string& trouble) {
    ZoneScopedN("round");
    ZoneValue(round);
    started++;
    TracyAlloc(&blocks[10 + round % 2], 64);
    if (round > 0) TracyFree(&blocks[10 + (round - 1) % 2]);
    TracyLockableN(std::mutex, passing, "passing");
    std::lock_guard<LockableBase(std::mutex)> held(passing);
    TracyMessageL("a round");
    TracyPlot("rounds", int64_t(round));
    const std::string name = "task " + std::to_string(round);
    ZoneTransientN(task, name.c_str(), true);
    usleep(trouble == "hitch" ? 1500000 : 5000);
    if (trouble == "crash") abort();
    while (trouble == "hang") pause();
}

int main(int argc, char** argv) {
    alarm(120);
    const int rounds = atoi(argv[1]);
    while (!TracyIsConnected) usleep(1000);
    TracyAppInfo("soak test", 9);
    TracyLockableN(std::mutex, world, "world");
    ZoneScopedN("soak");
    std::lock_guard<LockableBase(std::mutex)> held(world);
    for (int i = 0; i < 10; i++) TracyAllocS(&blocks[i], 1000, 4);
    std::thread worker(Work);
    int round = 0;
    for (; rounds == 0 || round < rounds; round++) {
        Round(round, argc > 3 && atoi(argv[3]) == round ? argv[2] : "");
        FrameMark;
    }
    isOver = true;
    worker.join();
    TracyFree(&blocks[10 + (round - 1) % 2]);
    for (int i = 1; i < 10; i++) TracyFree(&blocks[i]);
}
