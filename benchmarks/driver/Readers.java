import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.LongAdder;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;

/** Many consumers at once, each on its own thread. Each reads one partition over and over for a while, and checks it. */
final class Readers implements Job {
    private static final Map<String, Object> SETTINGS =
            Map.of("max.partition.fetch.bytes", 64 << 10, "fetch.max.wait.ms", 5);

    private final Ledger ledger;
    private final int millis;
    private final List<KafkaConsumer<ByteBuffer, ByteBuffer>> consumers = new ArrayList<>();
    private final List<Thread> threads = new ArrayList<>();
    private final CompletableFuture<Long> deadline = new CompletableFuture<>();
    private final LongAdder records = new LongAdder();

    Readers(Ledger ledger, Command command) {
        this.ledger = ledger;
        millis = command.number("millis");
        var partitions = ledger.topicPartitions();
        for (int client = 0; client < ledger.clients; client++) {
            var partition = partitions.get(client % partitions.size());
            var consumer = Clients.consumer(ledger, List.of(partition), SETTINGS);
            long end = consumer.endOffsets(List.of(partition)).get(partition);
            consumers.add(consumer);
            threads.add(new Thread(() -> read(consumer, partition, end)));
        }
        threads.forEach(Thread::start);
    }

    @Override
    public Map<String, Number> run() throws InterruptedException {
        long began = System.nanoTime();
        deadline.complete(began + millis * 1_000_000L);
        for (Thread thread : threads) thread.join();
        return Map.of("seconds", Job.secondsSince(began), "bytes", records.sum() * ledger.recordBytes);
    }

    private void read(KafkaConsumer<ByteBuffer, ByteBuffer> consumer, TopicPartition partition, long end) {
        long until = deadline.join();
        var checker = new Checker(ledger);
        do {
            var polled = Read.poll(consumer);
            polled.forEach(checker::accept);
            records.add(polled.count());
            if (consumer.position(partition) >= end) {
                consumer.seek(partition, 0);
                checker = new Checker(ledger);
            }
        } while (System.nanoTime() < until);
    }

    @Override
    public void close() {
        consumers.forEach(Read::close);
    }
}
