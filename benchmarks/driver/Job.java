import java.util.Map;

/** One piece of work. Its constructor prepares it, and only {@link #run} is timed. */
interface Job {
    Map<String, Number> run() throws Exception;

    /** Called from another thread. */
    default void stop() {}

    default void close() {}

    static double secondsSince(long nanos) {
        return (System.nanoTime() - nanos) / 1e9;
    }
}
