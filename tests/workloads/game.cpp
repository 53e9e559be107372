// A Tracy client with a small frame loop, for the regression gate. These variables change it:
//
//   FRAMES=150     how many frames
//   PHYSICS=300    work in `physics`; 375 is 25% slower
//   DRAWS=20       calls of `draw` in a frame
//   STRAY_DRAWS=0  more calls of `draw`, with no zone around them; try 400
//   NEW_ZONE=0     work in a zone that other runs lack; try 8000
//   SLEEP_US=1000  time in each frame outside any zone; try 18000
//   HITCH_EVERY=0  every nth frame, `ai` takes 500 times as long; try 10
//   LEAK_EVERY=50  every nth frame, from the first, leaks 1000 bytes and one for each frame before it

#include <chrono>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "tracy/Tracy.hpp"

using namespace std::chrono;

static TracyLockable(std::mutex, asset_lock);
static volatile double sink;

static int setting(const char* name, int otherwise) {
    const char* value = getenv(name);
    return value ? atoi(value) : otherwise;
}

__attribute__((noinline)) static void burn(int work) {
    double x = 1;
    for (int i = 0; i < work * 300; i++) x = x * 1.0000001 + 0.1;
    sink = x;
}

static void physics(int work) { ZoneScoped; burn(work); }
static void ai(bool hitch) { ZoneScoped; burn(hitch ? 30000 : 60); }
static void draw(int index) { ZoneScoped; ZoneValue(index); burn(10); }
static void fetch_asset() { ZoneScoped; std::lock_guard<LockableBase(std::mutex)> hold(asset_lock); burn(5); }

int main() {
    const int frames = setting("FRAMES", 150), new_zone = setting("NEW_ZONE", 0), hitch_every = setting("HITCH_EVERY", 0);
    for (int frame = 0; frame < frames; frame++) {
        {
            ZoneScopedN("update");
            physics(setting("PHYSICS", 300));
            ai(hitch_every && frame % hitch_every == hitch_every - 1);
            fetch_asset();
        }
        if (new_zone) { ZoneScopedN("telemetry"); burn(new_zone); }
        {
            ZoneScopedN("render");
            for (int i = 0, draws = setting("DRAWS", 20); i < draws; i++) draw(i);
        }
        for (int i = 0, draws = setting("STRAY_DRAWS", 0); i < draws; i++) draw(i);
        void* block = malloc(1000 + frame);
        TracyAllocS(block, 1000 + frame, 8);
        if (frame % setting("LEAK_EVERY", 50)) { TracyFreeS(block, 8); free(block); }
        std::this_thread::sleep_for(microseconds(setting("SLEEP_US", 1000)));
        FrameMark;
    }
}
