import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.RecordMetadata;

/** Writes at a fixed rate, to each stream in turn. A stall is charged to every record that was due during it. */
final class Paced implements Job {
    final Latencies latencies;

    private final Ledger ledger;
    private final int records;
    private final Producers producers;
    private final Callback[] callbacks;
    private volatile boolean stopped;

    Paced(Ledger ledger, Command command) {
        this.ledger = ledger;
        records = command.number("records");
        latencies = new Latencies(records, command.number("rate"), command.number("burst"));
        callbacks = new Callback[ledger.streams];
        for (int stream = 0; stream < ledger.streams; stream++) callbacks[stream] = new Acknowledgements(stream);
        producers = new Producers(ledger, command.number("batch"), 0);
    }

    @Override
    public Map<String, Number> run() {
        long began = latencies.begin();
        int number = 0;
        for (; number < records && !stopped; number++) {
            for (long early; (early = latencies.due(number) - System.nanoTime()) > 0; ) LockSupport.parkNanos(early);
            int stream = number % ledger.streams;
            producers.send(stream, callbacks[stream]);
        }
        producers.flush();
        double seconds = Job.secondsSince(began);
        latencies.end(number);
        var figures = new HashMap<>(latencies.within(new long[] {began, Long.MAX_VALUE}));
        figures.put("seconds", seconds);
        figures.put("bytes", (long) number * ledger.recordBytes);
        figures.put("first_write_s", producers.firstWriteSeconds);
        return figures;
    }

    @Override
    public void stop() {
        stopped = true;
    }

    @Override
    public void close() {
        producers.close();
    }

    /** A stream is acknowledged in order, so one callback can count its way through all of the stream's records. */
    private final class Acknowledgements implements Callback {
        private int number;

        Acknowledgements(int stream) {
            number = stream;
        }

        @Override
        public void onCompletion(RecordMetadata metadata, Exception failure) {
            Producers.MUST_SUCCEED.onCompletion(metadata, failure);
            latencies.acknowledge(number);
            number += ledger.streams;
        }
    }
}
