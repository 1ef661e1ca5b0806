import java.nio.ByteBuffer;
import java.util.Arrays;
import org.apache.kafka.clients.consumer.ConsumerRecord;

/** Follows one reading of a topic from its start, and fails on a record that is changed, missing, extra or moved. */
final class Checker {
    private final Ledger ledger;
    private final int[] expected;

    Checker(Ledger ledger) {
        this.ledger = ledger;
        expected = new int[ledger.streams];
    }

    void accept(ConsumerRecord<ByteBuffer, ByteBuffer> record) {
        ByteBuffer value = record.value();
        int stream = value.getInt(value.position());
        int number = value.getInt(value.position() + 4);
        boolean belongs = stream >= 0 && stream < expected.length && stream % ledger.partitions == record.partition();
        if (!belongs || !isNext(stream, number) || !ledger.isIntact(value, stream, number)) {
            String place = record.topic() + "/" + record.partition() + " at offset " + record.offset();
            throw new IllegalStateException(place + " is not what was sent: stream " + stream + ", number " + number);
        }
        expected[stream] = number + 1;
    }

    void finish() {
        Driver.check(Arrays.equals(expected, ledger.sent), ledger.topic + " does not end where its writes did");
    }

    /** Compaction may have removed any record but the last of each key. */
    private boolean isNext(int stream, int number) {
        if (number == expected[stream]) return true;
        return ledger.keys > 0 && number > expected[stream] && number <= ledger.sent[stream] - ledger.keys;
    }
}
