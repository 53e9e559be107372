// A Tracy client with the shape of a server, for the regression gate: two threads, requests of random size, and no frames.
// These variables change it:
//
//   SEED=0          for the sizes of the requests
//   QUERY=100       work in `query`, in percent
//   LOOKUPS=6       calls of `lookup` in a request
//   AUDIT=0         work in a zone that other runs lack
//   WAIT_US=0       time in each request outside the zones within it
//   COMPACT_EVERY=0 every nth request, `store` takes 300 times as long
//   LEAK_EVERY=0    every nth request leaks its buffer

#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <mutex>
#include <random>
#include <thread>
#include <vector>

#include "tracy/Tracy.hpp"

static TracyLockable(std::mutex, g_store_lock);
static std::vector<uint64_t> g_table;
static thread_local std::mt19937_64 t_random;
static thread_local volatile uint64_t t_sink;

static int Setting(const char* name, int otherwise) {
    const char* value = getenv(name);
    return value ? atoi(value) : otherwise;
}

static bool IsEvery(const char* name, int request) {
    const int every = Setting(name, 0);
    return every > 0 && request % every == 0;
}

// Most requests are small and a few are several times as large.
static void Compute(uint64_t steps, double variety) {
    uint64_t x = t_sink;
    for (uint64_t i = steps * std::lognormal_distribution<>(0, variety)(t_random); i > 0; i--) x = (x ^ (x >> 29)) * 0x2545f4914f6cdd1dull + i;
    t_sink = x;
}

static void Handle(int request) {
    ZoneScopedN("request");
    void* buffer = malloc(4096);
    TracyAlloc(buffer, 4096);
    {
        ZoneScopedN("parse");
        Compute(20000, 0.6);
    }
    for (int lookup = Setting("LOOKUPS", 6); lookup > 0; lookup--) {
        // Its time depends on what other processes have left in the caches.
        ZoneScopedN("lookup");
        for (int i = 0; i < 400; i++) t_sink = t_sink + g_table[t_random() % g_table.size()];
    }
    {
        ZoneScopedN("query");
        Compute(800 * Setting("QUERY", 100), 0.15);
    }
    if (const int audit = Setting("AUDIT", 0)) {
        ZoneScopedN("audit");
        Compute(audit, 0.3);
    }
    {
        ZoneScopedN("store");
        std::lock_guard<LockableBase(std::mutex)> hold(g_store_lock);
        Compute(IsEvery("COMPACT_EVERY", request) ? 300 * 15000 : 15000, 0.3);
    }
    {
        ZoneScopedN("log");
        Compute(300, 0.3);
    }
    if (const int wait_us = Setting("WAIT_US", 0)) std::this_thread::sleep_for(std::chrono::microseconds(wait_us));
    if (IsEvery("LEAK_EVERY", request)) return;
    TracyFree(buffer);
    free(buffer);
}

static void Serve(int seed) {
    t_random.seed(seed);
    for (int request = 1; request <= 200; request++) {
        std::this_thread::sleep_for(std::chrono::microseconds(t_random() % 1000));
        Handle(request);
    }
}

int main() {
    {
        ZoneScopedN("load");
        g_table.assign(1 << 18, 1);
    }
    std::thread other(Serve, 2 * Setting("SEED", 0) + 1);
    Serve(2 * Setting("SEED", 0));
    other.join();
}
