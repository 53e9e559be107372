import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Random;
import java.util.stream.Stream;

/** Allocates under many different stacks until the flight recorder's repository holds a given number of bytes. */
public class Orders {
    static volatile Object kept;

    static void route(int path, int depth) {
        if (depth == 0) {
            kept = new byte[1024 + (path & 1023)];
        } else if ((path & 1) == 0) {
            price(path >>> 1, depth - 1);
        } else {
            ship(path >>> 1, depth - 1);
        }
    }

    static void price(int path, int depth) {
        route(path, depth);
    }

    static void ship(int path, int depth) {
        route(path, depth);
    }

    static long recordedBytes() throws Exception {
        try (Stream<Path> files = Files.list(Path.of(System.getProperty("jdk.jfr.repository")))) {
            return files.mapToLong(file -> file.toFile().length()).sum();
        }
    }

    public static void main(String[] arguments) throws Exception {
        long wantedBytes = Long.parseLong(arguments[0]);
        Random random = new Random(1);
        while (recordedBytes() < wantedBytes) {
            for (int order = 0; order < 10_000; order++) {
                // One order in ten takes any of 262,144 paths, and the rest take a few common ones.
                route(random.nextInt(order % 10 == 0 ? 1 << 18 : 1 << 6), 18);
            }
        }
    }
}
