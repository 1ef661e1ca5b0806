import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;

/**
 * Many consumers, each of which reads one partition over and over for a while, and checks it.
 *
 * <p>One thread serves them in turn, since a thread for each would leave the brokers little of a small machine. A
 * consumer sends its next fetch before it hands records over, so every connection always has a fetch or a reply on it.
 */
final class Readers implements Job {
    private static final Map<String, Object> SETTINGS =
            Map.of("max.partition.fetch.bytes", 64 << 10, "fetch.max.wait.ms", 5);

    private final Ledger ledger;
    private final int millis;
    private final List<Reader> readers = new ArrayList<>();

    Readers(Ledger ledger, Command command) {
        this.ledger = ledger;
        millis = command.number("millis");
        var partitions = ledger.topicPartitions();
        for (int client = 0; client < ledger.clients; client++) {
            readers.add(new Reader(partitions.get(client % partitions.size())));
        }
        readRound();
    }

    @Override
    public Map<String, Number> run() {
        long began = System.nanoTime();
        long records = 0;
        do {
            records += readRound();
        } while (Job.secondsSince(began) < millis / 1e3);
        return Map.of("seconds", Job.secondsSince(began), "bytes", records * ledger.recordBytes);
    }

    private long readRound() {
        return readers.stream().mapToLong(Reader::read).sum();
    }

    @Override
    public void close() {
        readers.forEach(reader -> Read.close(reader.consumer));
    }

    private final class Reader {
        private final TopicPartition partition;
        private final KafkaConsumer<ByteBuffer, ByteBuffer> consumer;
        private final long end;
        private Checker checker = new Checker(ledger);

        Reader(TopicPartition partition) {
            this.partition = partition;
            consumer = Clients.consumer(ledger, List.of(partition), SETTINGS);
            end = consumer.endOffsets(List.of(partition)).get(partition);
        }

        int read() {
            var polled = Read.poll(consumer);
            polled.forEach(checker::accept);
            if (consumer.position(partition) >= end) {
                consumer.seek(partition, 0);
                checker = new Checker(ledger);
            }
            return polled.count();
        }
    }
}
