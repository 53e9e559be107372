// A Tracy client that simulates and draws particles, for the regression gate. Its zones do real work, in amounts that vary from
// frame to frame, and one runs on a second thread. The gate's rules were not chosen on it. These variables change it:
//
//   SEED=0         for the particles
//   SUBSTEPS=8     work in `integrate`
//   BLUR=0         passes of a zone that other runs lack
//   WAIT_US=0      time in each frame outside any zone
//   SAVE_EVERY=0   every nth frame, `autosave` serialises every particle
//   BATCH=200      particles in each call of `splat`

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <future>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "tracy/Tracy.hpp"

constexpr int kSide = 256;

struct Particle {
    float x, y, vx, vy;
};

static std::vector<Particle> g_particles;
static std::vector<float> g_image(kSide * kSide);
static std::mt19937 g_random;
static volatile size_t g_sink;

static int Setting(const char* name, int otherwise) {
    const char* value = getenv(name);
    return value ? atoi(value) : otherwise;
}

static void Spawn() {
    ZoneScopedN("spawn");
    std::uniform_real_distribution<float> unit(0, 1);
    g_particles.resize(3000 + g_random() % 2000);
    for (Particle& p : g_particles) p = {unit(g_random), unit(g_random), unit(g_random) - 0.5f, unit(g_random) - 0.5f};
}

static void Integrate() {
    ZoneScopedN("integrate");
    for (int step = Setting("SUBSTEPS", 8); step > 0; step--) {
        for (Particle& p : g_particles) {
            p.vx += 0.01f * std::sin(p.y);
            p.vy += 0.01f * std::cos(p.x);
            p.x = std::fabs(std::fmod(p.x + 0.01f * p.vx, 1.0f));
            p.y = std::fabs(std::fmod(p.y + 0.01f * p.vy, 1.0f));
        }
    }
}

static void SortByDepth() {
    ZoneScopedN("sort");
    std::sort(g_particles.begin(), g_particles.end(), [](const Particle& a, const Particle& b) { return a.y < b.y; });
}

// Each call has the fixed cost of a change of state.
static void Splat(size_t first, size_t end) {
    ZoneScopedN("splat");
    for (int i = 0; i < 4096; i++) g_image[i] *= 0.5f + 0.5f * (g_image[i] < 1);
    for (size_t i = first; i < end; i++) g_image[int(g_particles[i].y * (kSide - 1)) * kSide + int(g_particles[i].x * (kSide - 1))] += 1;
}

static void Draw() {
    ZoneScopedN("draw");
    const size_t batch = Setting("BATCH", 200);
    for (size_t first = 0; first < g_particles.size(); first += batch) Splat(first, std::min(first + batch, g_particles.size()));
}

static void Blur(int passes) {
    ZoneScopedN("blur");
    for (; passes > 0; passes--) {
        for (size_t i = 1; i < g_image.size(); i++) g_image[i] = (g_image[i - 1] + g_image[i]) / 2 + 1;
    }
}

static void Autosave(bool is_due) {
    ZoneScopedN("autosave");
    std::string text;
    for (int copy = 0; is_due && copy < 12; copy++) {
        for (const Particle& p : g_particles) text += std::to_string(p.x) + "," + std::to_string(p.y) + "\n";
    }
    g_sink = text.size();
}

static float MixAudio() {
    ZoneScopedN("audio");
    float sum = 0;
    for (int i = 0; i < 8000; i++) sum += std::sin(i * 0.05f);
    return sum;
}

int main() {
    g_random.seed(Setting("SEED", 0));
    const int save_every = Setting("SAVE_EVERY", 0);
    for (int frame = 1; frame <= 200; frame++) {
        auto audio = std::async(std::launch::async, MixAudio);
        {
            ZoneScopedN("simulate");
            Spawn();
            Integrate();
            SortByDepth();
        }
        Draw();
        if (const int passes = Setting("BLUR", 0)) Blur(passes);
        Autosave(save_every > 0 && frame % save_every == 0);
        g_sink = audio.get() > 0;
        std::this_thread::sleep_for(std::chrono::microseconds(500 + Setting("WAIT_US", 0)));
        FrameMark;
    }
}
