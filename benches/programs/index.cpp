// A native program for the gate to judge by its samples. The gate's rules were not chosen on it.
// The variable HASH is the work in `Hash`, in percent.

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <random>
#include <vector>

static volatile uint64_t g_sink;

extern "C" __attribute__((noinline)) void Hash(const std::vector<uint64_t>& keys, int percent) {
    uint64_t hash = 0;
    for (size_t i = 0; i < keys.size() * percent / 4; i++) hash = (hash ^ keys[i & 0xfff]) * 0x100000001b3ull + (hash >> 31);
    g_sink = hash;
}

extern "C" __attribute__((noinline)) void Sort(std::vector<uint64_t> keys) {
    std::sort(keys.begin(), keys.end());
    g_sink = keys[0];
}

extern "C" __attribute__((noinline)) void Insert(const std::vector<uint64_t>& keys) {
    std::map<uint64_t, int> index;
    for (uint64_t key : keys) index[key % 20000]++;
    g_sink = index.size();
}

int main() {
    const char* percent = getenv("HASH");
    std::mt19937_64 random(std::random_device{}());
    std::vector<uint64_t> keys(50000);
    for (int round = 0; round < 100; round++) {
        std::generate(keys.begin(), keys.end(), std::ref(random));
        Hash(keys, percent ? atoi(percent) : 100);
        Sort(keys);
        Insert(keys);
    }
}
