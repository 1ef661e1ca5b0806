import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.ByteBufferDeserializer;

/** The clients' settings, which are the same whichever system they talk to. */
final class Clients {
    static final int BACKOFF_MS = 20;
    static final int PATIENCE_MS = 120_000;
    private static final int BUFFER_BYTES = 32 << 20;

    private Clients() {}

    static Admin admin(Ledger ledger) {
        return Admin.create(shared(ledger));
    }

    static KafkaProducer<byte[], byte[]> producer(Ledger ledger, int batchBytes, int lingerMs) {
        var settings = shared(ledger);
        settings.put("acks", "all");
        settings.put("enable.idempotence", true);
        settings.put("max.in.flight.requests.per.connection", 5);
        settings.put("batch.size", batchBytes);
        settings.put("linger.ms", lingerMs);
        settings.put("buffer.memory", Math.max(BUFFER_BYTES / ledger.clients, 4L * batchBytes));
        // Every record names its partition.
        settings.put("partitioner.adaptive.partitioning.enable", false);
        settings.put("max.block.ms", PATIENCE_MS);
        return new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
    }

    /** A consumer that is connected, and stands at the start of the partitions. Its values are not copied. */
    static KafkaConsumer<ByteBuffer, ByteBuffer> consumer(
            Ledger ledger, List<TopicPartition> partitions, Map<String, Object> own) {
        var settings = shared(ledger);
        settings.put("auto.offset.reset", "none");
        settings.put("max.poll.records", 10_000);
        settings.putAll(own);
        var consumer = new KafkaConsumer<>(settings, new ByteBufferDeserializer(), new ByteBufferDeserializer());
        consumer.assign(partitions);
        consumer.seekToBeginning(partitions);
        partitions.forEach(consumer::position);
        return consumer;
    }

    private static Map<String, Object> shared(Ledger ledger) {
        var settings = new HashMap<String, Object>();
        settings.put("bootstrap.servers", ledger.brokers);
        // The kernel sizes the buffers. The client's defaults are smaller than one batch.
        settings.put("send.buffer.bytes", -1);
        settings.put("receive.buffer.bytes", -1);
        for (String backoff : List.of("retry.backoff", "reconnect.backoff")) {
            settings.put(backoff + ".ms", BACKOFF_MS);
            settings.put(backoff + ".max.ms", BACKOFF_MS);
        }
        settings.put("enable.metrics.push", false);
        settings.put("metric.reporters", "");
        return settings;
    }
}
