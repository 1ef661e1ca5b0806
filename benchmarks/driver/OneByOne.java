import java.nio.ByteBuffer;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;

/** Times single records from a producer to a consumer that is waiting for them. One is under way at a time. */
final class OneByOne implements Job {
    private final int records;
    private final Producers producers;
    private final KafkaConsumer<ByteBuffer, ByteBuffer> consumer;
    private final Checker checker;

    OneByOne(Ledger ledger, Command command) {
        Driver.check(ledger.streams == 1, "one-by-one takes a topic of one partition");
        records = command.number("records");
        producers = new Producers(ledger, command.number("batch"), 0);
        consumer = Clients.consumer(ledger, ledger.topicPartitions(), Map.of());
        checker = new Checker(ledger);
        Read.poll(consumer).forEach(checker::accept);
    }

    @Override
    public Map<String, Number> run() {
        int[] micros = new int[records];
        for (int number = 0; number < records; number++) {
            long began = System.nanoTime();
            producers.send(0, Producers.MUST_SUCCEED);
            var polled = Read.poll(consumer);
            micros[number] = (int) ((System.nanoTime() - began) / 1000);
            polled.forEach(checker::accept);
            producers.flush();
        }
        checker.finish();
        return Latencies.summary(micros);
    }

    @Override
    public void close() {
        producers.close();
        Read.close(consumer);
    }
}
