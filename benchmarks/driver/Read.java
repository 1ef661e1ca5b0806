import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.CloseOptions;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;

/** Reads a whole topic some number of times, and checks every record. */
final class Read implements Job {
    private static final Duration PATIENCE = Duration.ofMillis(Clients.PATIENCE_MS);

    private final Ledger ledger;
    private final int passes;
    private final List<TopicPartition> partitions;
    private final KafkaConsumer<ByteBuffer, ByteBuffer> consumer;
    private final Map<TopicPartition, Long> ends;

    Read(Ledger ledger, Command command) {
        this.ledger = ledger;
        passes = command.number("passes");
        partitions = ledger.topicPartitions();
        // A fetch at the end of one partition holds up the next to its broker, whether or not another has records.
        consumer = Clients.consumer(ledger, partitions, Map.of("fetch.max.wait.ms", 5));
        ends = consumer.endOffsets(partitions);
    }

    @Override
    public Map<String, Number> run() {
        long began = System.nanoTime();
        long records = 0;
        for (int pass = 0; pass < passes; pass++) {
            partitions.forEach(partition -> consumer.seek(partition, 0));
            records += readToEnd();
        }
        return Map.of("seconds", Job.secondsSince(began), "bytes", records * ledger.recordBytes);
    }

    private long readToEnd() {
        var checker = new Checker(ledger);
        long records = 0;
        for (long unfinished = ends.values().stream().filter(end -> end > 0).count(); unfinished > 0; ) {
            var polled = poll(consumer);
            for (var partition : polled.partitions()) {
                var read = polled.records(partition);
                read.forEach(checker::accept);
                if (read.get(read.size() - 1).offset() + 1 >= ends.get(partition)) unfinished--;
            }
            records += polled.count();
        }
        checker.finish();
        return records;
    }

    @Override
    public void close() {
        close(consumer);
    }

    /** At least one record. */
    static ConsumerRecords<ByteBuffer, ByteBuffer> poll(KafkaConsumer<ByteBuffer, ByteBuffer> consumer) {
        long deadline = System.nanoTime() + PATIENCE.toNanos();
        while (true) {
            var polled = consumer.poll(PATIENCE);
            if (!polled.isEmpty()) return polled;
            Driver.check(System.nanoTime() < deadline, "timed out waiting for records");
        }
    }

    /** Does not wait for a fetch that the broker holds. */
    static void close(KafkaConsumer<ByteBuffer, ByteBuffer> consumer) {
        consumer.close(CloseOptions.timeout(Duration.ZERO));
    }
}
