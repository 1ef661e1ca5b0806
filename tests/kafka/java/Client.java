import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.RangeAssignor;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Apache Kafka's Java client, behind the commands that clients.py describes. */
public final class Client {
    record Header(String key, byte[] value) {}

    record Line(int partition, long offset, Long timestamp, byte[] key, byte[] value, List<Header> headers) {}

    private static final ObjectMapper JSON = new ObjectMapper();
    private static final Duration POLL = Duration.ofMillis(200);
    /** System properties that begin with this are further settings of the client. */
    private static final String SETTING = "client.";

    private final Map<String, Object> config = new HashMap<>();
    private final String topic;

    private Client(String brokers, String topic) {
        config.put("bootstrap.servers", brokers);
        for (String name : System.getProperties().stringPropertyNames()) {
            if (name.startsWith(SETTING)) {
                config.put(name.substring(SETTING.length()), System.getProperty(name));
            }
        }
        this.topic = topic;
    }

    public static void main(String[] args) throws Exception {
        var client = new Client(args[1], args[2]);
        switch (args[0]) {
            case "produce" -> client.produce(args[3], args[4]);
            case "read" -> client.read(args[3]);
            case "member" -> client.member(args[3], args[4], args[5]);
            case "transact" -> client.transact();
            default -> throw new IllegalArgumentException("unknown command " + args[0]);
        }
    }

    private void produce(String codec, String acks) throws Exception {
        config.putAll(Map.of("compression.type", codec, "acks", acks, "enable.idempotence", acks.equals("all")));
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var sent = new ArrayList<Future<RecordMetadata>>();
        try (var producer = producer()) {
            for (String text = input.readLine(); text != null; text = input.readLine()) {
                Line line = JSON.readValue(text, Line.class);
                var record = new ProducerRecord<>(topic, null, line.timestamp(), line.key(), line.value());
                line.headers().forEach(header -> record.headers().add(header.key(), header.value()));
                sent.add(producer.send(record));
            }
            for (var outcome : sent) {
                outcome.get();
            }
        }
    }

    private void read(String since) {
        var partition = new TopicPartition(topic, 0);
        var partitions = List.of(partition);
        try (var consumer = consumer()) {
            consumer.assign(partitions);
            if (since.equals("start")) {
                consumer.seekToBeginning(partitions);
            } else {
                var found = consumer.offsetsForTimes(Map.of(partition, Long.parseLong(since)));
                consumer.seek(partition, found.get(partition).offset());
            }
            long end = consumer.endOffsets(partitions).get(partition);
            while (consumer.position(partition) < end) {
                poll(consumer);
            }
        }
    }

    private void member(String group, String assignor, String instance) {
        config.putAll(Map.of("group.id", group, "auto.offset.reset", "earliest"));
        if (assignor.equals("broker")) {
            config.put("group.protocol", "consumer");
        } else {
            var strategy = assignor.equals("eager") ? RangeAssignor.class : CooperativeStickyAssignor.class;
            config.putAll(Map.of("partition.assignment.strategy", strategy.getName(), "heartbeat.interval.ms", 500));
        }
        if (!instance.isEmpty()) {
            config.put("group.instance.id", instance);
        }
        var input = new Thread(Client::awaitEndOfInput);
        input.setDaemon(true);
        input.start();
        try (var consumer = consumer()) {
            consumer.subscribe(List.of(topic), new Announcer());
            while (input.isAlive()) {
                poll(consumer);
            }
        }
    }

    private void transact() {
        config.putAll(Map.of("transactional.id", topic, "max.block.ms", 600_000));
        try (var producer = producer()) {
            producer.initTransactions();
        }
    }

    private KafkaProducer<byte[], byte[]> producer() {
        return new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer());
    }

    private KafkaConsumer<byte[], byte[]> consumer() {
        return new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer());
    }

    private static void poll(KafkaConsumer<byte[], byte[]> consumer) {
        for (var record : consumer.poll(POLL)) {
            var headers = new ArrayList<Header>();
            record.headers().forEach(header -> headers.add(new Header(header.key(), header.value())));
            print(new Line(
                    record.partition(), record.offset(), record.timestamp(), record.key(), record.value(), headers));
        }
    }

    private static void awaitEndOfInput() {
        try {
            System.in.readAllBytes();
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    private static void print(Object line) {
        System.out.println(JSON.valueToTree(line).toString());
    }

    private static final class Announcer implements ConsumerRebalanceListener {
        @Override
        public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
            announce("assigned", partitions);
        }

        @Override
        public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
            announce("revoked", partitions);
        }

        private static void announce(String event, Collection<TopicPartition> partitions) {
            print(Map.of(event, partitions.stream().map(TopicPartition::partition).toList()));
        }
    }
}
