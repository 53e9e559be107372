import java.nio.file.Path;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import jdk.jfr.consumer.RecordedEvent;
import jdk.jfr.consumer.RecordedFrame;
import jdk.jfr.consumer.RecordedThread;
import jdk.jfr.consumer.RecordingFile;

/** Prints what the JDK's own reader finds, a line for each event: metric, value, time, thread, line and stack. */
public class Totals {
    /** What differs from run to run in the name of a lambda, and of the recorder's own handlers. */
    static final String GENERATED_SUFFIX = "(\\$\\d+)?[+./]0x.*|(?<=\\.handlers\\.EventHandler)\\d+_.*";

    static void print(String metric, long value, RecordedEvent event) {
        RecordedThread thread = event.hasField("sampledThread") ? event.getThread("sampledThread") : event.getThread();
        List<String> names = new ArrayList<>();
        int line = 0;
        if (event.getStackTrace() != null) {
            for (RecordedFrame frame : event.getStackTrace().getFrames()) {
                line = names.isEmpty() ? Math.max(frame.getLineNumber(), 0) : line;
                String type = frame.getMethod().getType().getName().replaceAll(GENERATED_SUFFIX, "");
                names.add(0, type + "." + frame.getMethod().getName());
            }
            if (event.getStackTrace().isTruncated()) {
                names.add(0, "[truncated]");
            }
        }
        Instant time = event.getStartTime();
        long timeNs = time.getEpochSecond() * 1_000_000_000 + time.getNano();
        String name = thread == null ? "" : thread.getJavaName() == null ? thread.getOSName() : thread.getJavaName();
        System.out.printf("%s\t%d\t%d\t%s\t%d\t%s%n", metric, value, timeNs, name, line, String.join(";", names));
    }

    public static void main(String[] arguments) throws Exception {
        for (RecordedEvent event : RecordingFile.readAllEvents(Path.of(arguments[0]))) {
            switch (event.getEventType().getName()) {
                case "jdk.ExecutionSample" -> print("samples", 1, event);
                case "jdk.NativeMethodSample" -> print("native_samples", 1, event);
                case "jdk.CPUTimeSample" -> print("cpu", event.getDuration("samplingPeriod").toNanos(), event);
                case "jdk.ObjectAllocationSample" -> print("alloc_sampled", event.getLong("weight"), event);
                case "jdk.ObjectAllocationInNewTLAB" -> print("alloc_tlab", event.getLong("tlabSize"), event);
                case "jdk.ObjectAllocationOutsideTLAB" -> print("alloc_tlab", event.getLong("allocationSize"), event);
                case "jdk.JavaMonitorEnter" -> print("delay", event.getDuration().toNanos(), event);
                case "jdk.JavaMonitorWait" -> print("wait_time", event.getDuration().toNanos(), event);
                case "jdk.ThreadPark" -> print("park_time", event.getDuration().toNanos(), event);
                case "jdk.ThreadSleep" -> print("sleep_time", event.getDuration().toNanos(), event);
                case "jdk.GCPhasePause" -> print("pause", event.getDuration().toNanos(), event);
                default -> {}
            }
        }
    }
}
