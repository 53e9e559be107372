// flood: a Tracy client that emits an exact number of zones as fast as it can.
// It is the benchmark load for tracy-capture and for our server.
//
// Build: scripts/tracy-client VERSION tests/workloads/flood.cpp -O2
// Run:  TRACY_PORT=18200 TRACY_NO_EXIT=1 ./flood ZONES THREADS [SEED=1] [WORK=32]
//   TRACY_NO_EXIT=1 keeps the process alive until a server has taken everything.
//   WORK is the most arithmetic steps that an ordinary zone does; raise it to slow the stream.
//   FLOOD_WAIT=1    emit nothing until a server is connected, so that the client queue starts empty.
//   FLOOD_COUNTS=1  also print "<name> <count>" for each of the 200 zone names.
//   FLOOD_RECURSIVE=1  use the first 25 names at every depth, so that they nest in themselves.
// Prints "zones N". N always equals ZONES.
//
// Shape: 200 static source locations, zone_000..zone_199, 25 for each of 8 nesting depths
// (depth = number / 25, so a name never nests in itself). Low numbers within a depth are hot.
// One zone in 1024 works 64 times as long. Only the workers, "flood-0".., emit zones.
// The tree and the count for each name depend only on ZONES, THREADS and SEED; times do not repeat.

#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#include "tracy/Tracy.hpp"

#if !defined(TRACY_ONLY_LOCALHOST) || !defined(TRACY_NO_BROADCAST)
#error "build with -DTRACY_ONLY_LOCALHOST -DTRACY_NO_BROADCAST"
#endif

namespace {

constexpr int kDepths = 8;
constexpr int kSitesPerDepth = 25;
constexpr int kSites = kDepths * kSitesPerDepth;

// The server asks for these by address, possibly while the process exits, so they are static.
char g_names[kSites][12];
char g_functions[kSites][24];
tracy::SourceLocationData g_sites[kSites];

void InitSites() {
    for (int i = 0; i < kSites; i++) {
        snprintf(g_names[i], sizeof g_names[i], "zone_%03d", i);
        snprintf(g_functions[i], sizeof g_functions[i], "depth%d_step%02d", i / kSitesPerDepth, i % kSitesPerDepth);
        g_sites[i] = {g_names[i], g_functions[i], "flood.cpp", uint32_t(1000 + i), 0};
    }
}

struct alignas(64) Emitter {
    uint64_t state = 0;
    uint64_t remaining = 0;
    uint32_t maxWork = 0;
    int sitesPerDepth = kSitesPerDepth;
    volatile uint64_t sink = 0;
    std::array<uint64_t, kSites> counts{};

    uint64_t Next() {  // splitmix64
        uint64_t z = (state += 0x9e3779b97f4a7c15ull);
        z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ull;
        z = (z ^ (z >> 27)) * 0x94d049bb133111ebull;
        return z ^ (z >> 31);
    }

    void Work(uint64_t bits) {
        uint64_t steps = (bits & 0xffff) * (uint64_t(maxWork) + 1) >> 16;
        if (((bits >> 16) & 1023) == 0) steps *= 64;
        uint64_t x = bits;
        for (uint64_t i = 0; i < steps; i++) x = (x ^ (x >> 29)) * 0x2545f4914f6cdd1dull + i;
        sink = x;
    }

    void Zone(int depth) {
        const uint64_t bits = Next();
        // The product of two uniform bytes favours low values.
        const int site = depth * sitesPerDepth + int((bits & 255) * ((bits >> 8) & 255) * kSitesPerDepth >> 16);
        remaining--;
        counts[site]++;
        tracy::ScopedZone zone(&g_sites[site]);
        Work(bits >> 16);
        if (depth + 1 == kDepths) return;
        static constexpr int kChildren[8] = {0, 0, 0, 1, 1, 2, 2, 3};
        for (int n = kChildren[bits >> 61]; n > 0 && remaining > 0; n--) Zone(depth + 1);
    }
};

}  // namespace

int main(int argc, char** argv) {
    const int threads = argc >= 3 ? atoi(argv[2]) : 0;
    if (threads < 1 || argc > 5) {
        fprintf(stderr, "usage: flood ZONES THREADS [SEED=1] [WORK=32]\n");
        return 2;
    }
    const uint64_t zones = strtoull(argv[1], nullptr, 10);
    const uint64_t seed = argc > 3 ? strtoull(argv[3], nullptr, 10) : 1;
    const uint32_t work = argc > 4 ? uint32_t(strtoul(argv[4], nullptr, 10)) : 32;

    InitSites();
    if (getenv("FLOOD_WAIT")) {
        while (!TracyIsConnected) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }

    std::vector<Emitter> emitters(threads);
    std::vector<std::thread> workers;
    for (int t = 0; t < threads; t++) {
        Emitter& e = emitters[t];
        e.state = seed * 1000003 + t;
        e.remaining = zones / threads + (uint64_t(t) < zones % threads);
        e.maxWork = work;
        if (getenv("FLOOD_RECURSIVE")) e.sitesPerDepth = 0;
        workers.emplace_back([&e, t] {
            char name[24];
            snprintf(name, sizeof name, "flood-%d", t);
            tracy::SetThreadName(name);
            while (e.remaining > 0) e.Zone(0);
        });
    }
    for (auto& w : workers) w.join();

    uint64_t total = 0;
    for (int i = 0; i < kSites; i++) {
        uint64_t count = 0;
        for (const auto& e : emitters) count += e.counts[i];
        if (getenv("FLOOD_COUNTS")) printf("%s %llu\n", g_names[i], (unsigned long long)count);
        total += count;
    }
    printf("zones %llu\n", (unsigned long long)total);
    fflush(stdout);  // the client may block in exit until a server connects
    return 0;
}
