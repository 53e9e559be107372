// One of two programs that hand a byte back and forth. Usage: turns serve|return OUT IN, where both are FIFOs.
//
// Each records a zone named after its role while it holds the byte, 200 times. So the zones of the two alternate, and
// only the time that the byte takes to cross lies between them.

#include <fcntl.h>
#include <unistd.h>

#include <cstring>

#include "tracy/Tracy.hpp"

int main(int argc, char** argv) {
    if (argc != 4) return 2;
    const bool serves = strcmp(argv[1], "serve") == 0;
    // Opening a FIFO for both directions never waits for its other end.
    const int out = open(argv[2], O_RDWR);
    const int in = open(argv[3], O_RDWR);
    char ball = 'o';
    for (int turn = 0; turn < 200; turn++) {
        if (!serves && read(in, &ball, 1) != 1) return 1;
        if (serves) {
            ZoneScopedN("serve");
            usleep(100);
        } else {
            ZoneScopedN("return");
            usleep(100);
        }
        if (write(out, &ball, 1) != 1) return 1;
        if (serves && read(in, &ball, 1) != 1) return 1;
    }
}
