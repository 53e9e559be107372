// A Tracy client with the shape of a game loop, for the regression gate. Usage: frames PERCENT SEED
// The zone "physics" does PERCENT more work than usual. The seed varies each zone's work by a quarter either way.

#include <cstdint>
#include <cstdlib>
#include <random>
#include <vector>

#include "tracy/Tracy.hpp"

static std::mt19937_64 g_random;
static volatile uint64_t g_sink;

static uint64_t Varied(uint64_t steps) { return steps * (750 + g_random() % 501) / 1000; }

static void Compute(uint64_t steps) {
    uint64_t x = g_sink;
    for (uint64_t i = Varied(steps); i > 0; i--) x = (x ^ (x >> 29)) * 0x2545f4914f6cdd1dull + i;
    g_sink = x;
}

// Its time depends on what other processes have left in the caches.
static void Gather(const std::vector<uint64_t>& table, uint64_t steps) {
    uint64_t sum = 0;
    for (uint64_t i = Varied(steps); i > 0; i--) sum += table[g_random() % table.size()];
    g_sink = sum;
}

int main(int argc, char** argv) {
    if (argc != 3) return 2;
    const uint64_t physics = 400 * (100 + strtoull(argv[1], nullptr, 10));
    g_random.seed(strtoull(argv[2], nullptr, 10));

    std::vector<uint64_t> table;
    {
        ZoneScopedN("load");
        table.assign(1 << 15, 1);
    }
    for (int frame = 0; frame < 800; frame++) {
        ZoneScopedN("frame");
        {
            ZoneScopedN("input");
            Compute(1000);
        }
        {
            ZoneScopedN("physics");
            Compute(physics);
        }
        {
            ZoneScopedN("render");
            for (int call = 0; call < 8; call++) {
                ZoneScopedN("draw");
                Compute(8000);
            }
        }
        {
            ZoneScopedN("audio");
            Gather(table, 2000);
        }
        FrameMark;
    }
    return 0;
}
