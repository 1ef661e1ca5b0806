import java.util.ArrayList;
import java.util.List;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.KafkaProducer;

/** A topic's producers. They start with one record for each stream, so that connections and files exist. */
final class Producers {
    static final Callback MUST_SUCCEED = (metadata, failure) -> {
        if (failure != null) Driver.fail(failure);
    };

    /** How long those first records took. */
    final double firstWriteSeconds;

    private final Ledger ledger;
    private final List<KafkaProducer<byte[], byte[]>> all = new ArrayList<>();

    Producers(Ledger ledger, int batchBytes, int lingerMs) {
        this.ledger = ledger;
        for (int client = 0; client < ledger.clients; client++) {
            all.add(Clients.producer(ledger, batchBytes, lingerMs));
            all.get(client).partitionsFor(ledger.topic);
        }
        long began = System.nanoTime();
        for (int stream = 0; stream < ledger.streams; stream++) send(stream, MUST_SUCCEED);
        flush();
        firstWriteSeconds = Job.secondsSince(began);
        // Earlier jobs' garbage is not to be collected on this one's time.
        System.gc();
    }

    void send(int stream, Callback callback) {
        all.get(stream % all.size()).send(ledger.next(stream), callback);
    }

    void flush() {
        all.forEach(KafkaProducer::flush);
    }

    /** One of the client's own metrics, from the first producer. */
    double metric(String name) {
        var metrics = all.get(0).metrics().entrySet().stream().filter(each -> each.getKey().name().equals(name));
        var own = metrics.filter(each -> each.getKey().group().equals("producer-metrics")).findFirst().orElseThrow();
        double value = (Double) own.getValue().metricValue();
        return Double.isNaN(value) ? 0 : value;
    }

    void close() {
        all.forEach(KafkaProducer::close);
    }
}
