import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.common.errors.InvalidReplicationFactorException;
import org.apache.kafka.common.errors.RetriableException;

/** Creates and deletes topics of three replicas, and waits for their ISRs. */
final class Topics {
    private static final short REPLICAS = 3;

    private Topics() {}

    static Map<String, Number> create(Ledger ledger, Command command) throws Exception {
        try (Admin admin = Clients.admin(ledger)) {
            create(admin, ledger, command.settings());
        }
        return Map.of();
    }

    /** What the first user of a cluster does, which may still be starting. */
    static Map<String, Number> firstWrite(Ledger ledger) throws Exception {
        try (Admin admin = Clients.admin(ledger)) {
            create(admin, ledger, Map.of());
        }
        return append(ledger);
    }

    /** Writes one record with a new producer, and gives the time of its acknowledgement. */
    static Map<String, Number> append(Ledger ledger) throws Exception {
        try (var producer = Clients.producer(ledger, 16 << 10, 0)) {
            producer.send(ledger.next(0)).get();
            return Map.of("acknowledged_at_ns", System.nanoTime());
        }
    }

    static Map<String, Number> awaitWhole(Ledger ledger) throws Exception {
        try (Admin admin = Clients.admin(ledger)) {
            eventually("whole ISRs in " + ledger.topic, () -> {
                var topic = admin.describeTopics(List.of(ledger.topic)).allTopicNames().get().get(ledger.topic);
                return topic.partitions().stream().allMatch(each -> each.isr().size() == REPLICAS);
            });
        }
        return Map.of();
    }

    static Map<String, Number> delete(Ledger ledger) throws Exception {
        try (Admin admin = Clients.admin(ledger)) {
            admin.deleteTopics(List.of(ledger.topic)).all().get();
        }
        return Map.of();
    }

    private static void create(Admin admin, Ledger ledger, Map<String, String> own) throws Exception {
        var settings = new HashMap<>(own);
        settings.put("min.insync.replicas", "2");
        var topic = new NewTopic(ledger.topic, ledger.partitions, REPLICAS).configs(settings);
        eventually("the creation of " + ledger.topic, () -> {
            admin.createTopics(List.of(topic)).all().get();
            return true;
        });
    }

    private static void eventually(String what, Callable<Boolean> condition) throws Exception {
        long deadline = System.currentTimeMillis() + Clients.PATIENCE_MS;
        while (true) {
            try {
                if (condition.call()) return;
            } catch (ExecutionException failure) {
                Throwable cause = failure.getCause();
                boolean tooFewBrokers = cause instanceof InvalidReplicationFactorException;
                if (!tooFewBrokers && !(cause instanceof RetriableException)) throw failure;
            }
            Driver.check(System.currentTimeMillis() < deadline, "timed out waiting for " + what);
            Thread.sleep(Clients.BACKOFF_MS);
        }
    }
}
