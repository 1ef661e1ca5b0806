import java.nio.ByteBuffer;
import java.util.Map;
import java.util.Random;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;

/** Fetches records at random offsets of one partition, and then finds each again by its timestamp. */
final class LookUps implements Job {
    /** A fetch brings one batch. While the rest of it is unread, the consumer fetches nothing ahead. */
    private static final Map<String, Object> SETTINGS = Map.of("max.partition.fetch.bytes", 1, "max.poll.records", 1);

    private final Ledger ledger;
    private final int count;
    private final TopicPartition partition;
    private final KafkaConsumer<ByteBuffer, ByteBuffer> consumer;

    LookUps(Ledger ledger, Command command) {
        Driver.check(ledger.streams == 1, "look-ups take a topic of one partition");
        this.ledger = ledger;
        count = command.number("count");
        partition = ledger.topicPartitions().get(0);
        consumer = Clients.consumer(ledger, ledger.topicPartitions(), SETTINGS);
    }

    @Override
    public Map<String, Number> run() {
        var random = new Random(0);
        int[] byOffset = new int[count];
        int[] byTime = new int[count];
        for (int index = 0; index < count; index++) {
            int offset = random.nextInt(ledger.sent[0]);
            long began = System.nanoTime();
            consumer.seek(partition, offset);
            var record = Read.poll(consumer).iterator().next();
            long fetched = System.nanoTime();
            var found = consumer.offsetsForTimes(Map.of(partition, record.timestamp())).get(partition);
            byOffset[index] = (int) ((fetched - began) / 1000);
            byTime[index] = (int) ((System.nanoTime() - fetched) / 1000);
            Driver.check(ledger.isIntact(record.value(), 0, offset), "a look-up by offset gave another record");
            boolean isRight = found.offset() <= offset && found.timestamp() == record.timestamp();
            Driver.check(isRight, "a look-up by time gave another record");
        }
        return Map.of(
                "by_offset_ms", Latencies.summary(byOffset).get("p50_ms"),
                "by_time_ms", Latencies.summary(byTime).get("p50_ms"));
    }

    @Override
    public void close() {
        Read.close(consumer);
    }
}
