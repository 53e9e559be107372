// Tracy clients that are awkward to find or to let go. Usage: processes MODE [ARGUMENT...]
// Each records one zone named "work", and then:
//
//   one                   returns.
//   quit                  calls _exit, without having waited for a server.
//   headless              ends its main thread, and another thread ends the program once it has been connected to.
//   helper return|kill    has started a helper that inherits its sockets, and returns or is killed.
//   exec PROGRAM...       becomes that program, which inherits its sockets.
//   until FILE            prints "waiting", and returns once the file exists.
//   say TEXT              records the text as a message, and returns.
//   noise COUNT           records that many messages of 32,000 random letters, which hardly compress, and returns.
//   server PORT           has listened since before Tracy started, with Tracy's backlog. It fails if anything connected.
//
// With OWN_PORT set, the program sets TRACY_PORT to it before Tracy starts, as a script does before an import.

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>

#include "tracy/Tracy.hpp"

static int own_socket;

// glibc passes a constructor the program's arguments.
__attribute__((constructor(101))) static void before_tracy(int argc, char** argv) {
    if (const char* port = getenv("OWN_PORT")) setenv("TRACY_PORT", port, 1);
    if (argc == 3 && strcmp(argv[1], "server") == 0) {
        const sockaddr_in address{AF_INET, htons(atoi(argv[2])), {htonl(INADDR_LOOPBACK)}};
        own_socket = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
        if (bind(own_socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) || listen(own_socket, 4)) abort();
    }
}

int main(int argc, char** argv) {
    const std::string mode = argc > 1 ? argv[1] : "";
    if (mode == "headless") {
        std::thread([] {
            while (!TracyIsConnected) usleep(1000);
            { ZoneScopedN("work"); }
            exit(0);
        }).detach();
        pthread_exit(nullptr);
    }
    if (mode != "one" && mode != "say" && mode != "quit") {
        while (!TracyIsConnected) usleep(1000);
    }
    { ZoneScopedN("work"); }

    if (mode == "quit") {
        _exit(0);
    } else if (mode == "helper" && argc == 3) {
        if (system("sleep 60 >/dev/null 2>&1 & echo $! >>helpers")) return 1;
        usleep(600000);
        if (strcmp(argv[2], "kill") == 0) raise(SIGTERM);
    } else if (mode == "exec" && argc > 2) {
        usleep(600000);
        return execv(argv[2], argv + 2);
    } else if (mode == "until" && argc == 3) {
        puts("waiting");
        fflush(stdout);
        while (access(argv[2], F_OK) != 0) usleep(10000);
    } else if (mode == "say" && argc == 3) {
        TracyMessage(argv[2], strlen(argv[2]));
    } else if (mode == "noise" && argc == 3) {
        std::string text(32000, ' ');
        for (int i = 0; i < atoi(argv[2]); i++) {
            for (char& letter : text) letter = '!' + rand() % 94;
            TracyMessage(text.data(), text.size());
        }
    } else if (mode == "server" && argc == 3) {
        return accept(own_socket, nullptr, nullptr) >= 0;
    } else if (mode != "one") {
        return 2;
    }
}
