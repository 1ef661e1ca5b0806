import java.util.Arrays;
import java.util.Map;
import java.util.stream.IntStream;

/** For each record of a paced job, the time from when it was due to its acknowledgement. */
final class Latencies {
    private final int[] micros;
    private final int rate;
    /** How many records fall due together. */
    private final int burst;
    private long began;
    private int count;

    Latencies(int records, int rate, int burst) {
        micros = new int[records];
        this.rate = rate;
        this.burst = burst;
    }

    long begin() {
        began = System.nanoTime();
        return began;
    }

    void end(int sent) {
        count = sent;
    }

    long due(int number) {
        return began + (number - number % burst) * 1_000_000_000L / rate;
    }

    void acknowledge(int number) {
        micros[number] = (int) ((System.nanoTime() - due(number)) / 1000);
    }

    /** Sums up the records that were due in some windows: starts and ends in turn, on the monotonic clock. */
    Map<String, Number> within(long[] windows) {
        var numbers = IntStream.range(0, count).filter(number -> contains(windows, due(number)));
        return summary(numbers.map(number -> micros[number]).toArray());
    }

    static Map<String, Number> summary(int[] micros) {
        Driver.check(micros.length > 0, "no record was timed");
        Arrays.sort(micros);
        return Map.of(
                "timed_records", micros.length,
                "mean_ms", Arrays.stream(micros).average().orElseThrow() / 1e3,
                "p50_ms", quantile(micros, 0.5),
                "p99_ms", quantile(micros, 0.99),
                "max_ms", quantile(micros, 1));
    }

    private static double quantile(int[] sorted, double share) {
        return sorted[(int) Math.ceil(share * sorted.length) - 1] / 1e3;
    }

    private static boolean contains(long[] windows, long time) {
        for (int index = 0; index < windows.length; index += 2) {
            if (windows[index] <= time && time < windows[index + 1]) return true;
        }
        return false;
    }
}
