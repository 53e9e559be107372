import java.util.concurrent.locks.LockSupport;
import jdk.jfr.FlightRecorder;
import jdk.jfr.Recording;

/** Computes, allocates, contends and sleeps on three threads for the given number of milliseconds. */
public class Workload {
    static final Object LOCK = new Object();
    static volatile Object kept;
    static volatile long sum;

    static void compute() {
        long hash = sum;
        for (int step = 0; step < 2_000_000; step++) {
            hash = hash * 31 + (step ^ hash >>> 7);
        }
        sum = hash;
    }

    /** Goes deeper than the 64 frames that the recorder keeps. */
    static void descend(int depth) {
        if (depth == 0) {
            compute();
        } else {
            descend(depth - 1);
        }
    }

    static void allocate() {
        for (int item = 0; item < 100; item++) {
            kept = new int[item == 0 ? 200_000 : 1000];
        }
    }

    static void work(long endMs) {
        while (System.currentTimeMillis() < endMs) {
            compute();
            descend(100);
            allocate();
            synchronized (LOCK) {
                LockSupport.parkNanos(12_000_000);
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        long lengthMs = Long.parseLong(arguments[0]);
        long endMs = System.currentTimeMillis() + lengthMs;
        Thread[] threads = new Thread[3];
        for (int number = 0; number < threads.length; number++) {
            threads[number] = new Thread(() -> work(endMs), "caf\u00e9 " + number);
            threads[number].start();
        }
        Thread.sleep(Math.min(lengthMs / 2, 1000));
        System.gc();
        // Taking a snapshot ends the current chunk.
        try (Recording snapshot = FlightRecorder.getFlightRecorder().takeSnapshot()) {
            System.out.println(System.getProperty("jdk.jfr.repository"));
        }
        for (Thread thread : threads) {
            thread.join();
        }
    }
}
