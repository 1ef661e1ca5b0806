import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;

/**
 * Makes a topic's records, and knows what it has been sent.
 *
 * <p>A stream is what one producer sends to one partition. A value is its stream and its number in it, and then a
 * window onto a pool of random bytes that those two determine. So a count for each stream is all that the check needs.
 */
final class Ledger {
    private static final int STAMP_BYTES = 8;
    /** A prime above the size of a batch, so that no window repeats within one. */
    private static final int PERIOD_BYTES = 524_287;

    final String brokers;
    final String topic;
    final int partitions;
    final int clients;
    final int streams;
    final int recordBytes;
    /** How many keys each stream goes round, or 0 for records without. */
    final int keys;
    final int[] sent;

    private final byte[] pool;
    private final ByteBuffer key = ByteBuffer.allocate(STAMP_BYTES);
    private final ByteBuffer value;
    private final List<ProducerRecord<byte[], byte[]>> records = new ArrayList<>();

    Ledger(Command command) {
        brokers = command.text("brokers");
        topic = command.text("topic");
        partitions = command.number("partitions");
        clients = command.number("clients");
        recordBytes = command.number("size");
        keys = command.number("keys");
        streams = Math.max(partitions, clients);
        sent = new int[streams];
        pool = new byte[PERIOD_BYTES + recordBytes];
        new Random(0).nextBytes(pool);
        value = ByteBuffer.allocate(recordBytes);
        for (int stream = 0; stream < streams; stream++) {
            records.add(new ProducerRecord<>(topic, stream % partitions, keys > 0 ? key.array() : null, value.array()));
        }
    }

    /** The stream's next record, which is valid until the next call. A producer copies it before `send` returns. */
    ProducerRecord<byte[], byte[]> next(int stream) {
        int number = sent[stream]++;
        if (keys > 0) key.putInt(0, stream).putInt(4, number % keys);
        value.putInt(0, stream).putInt(4, number);
        System.arraycopy(pool, window(stream, number), value.array(), STAMP_BYTES, recordBytes - STAMP_BYTES);
        return records.get(stream);
    }

    boolean isIntact(ByteBuffer read, int stream, int number) {
        if (read.remaining() != recordBytes) return false;
        int start = read.arrayOffset() + read.position() + STAMP_BYTES;
        int window = window(stream, number);
        int length = recordBytes - STAMP_BYTES;
        return Arrays.equals(read.array(), start, start + length, pool, window, window + length);
    }

    List<TopicPartition> topicPartitions() {
        return IntStream.range(0, partitions).mapToObj(partition -> new TopicPartition(topic, partition)).toList();
    }

    private int window(int stream, int number) {
        return (int) (((long) number * recordBytes + stream * 7919L) % PERIOD_BYTES);
    }
}
