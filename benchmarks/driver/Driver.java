import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import java.util.stream.Collectors;

/**
 * The client of every measurement through Kafka's protocol. It lives as long as the benchmark, so it stays warm.
 *
 * <p>Each job is a dialogue on stdin and stdout, which lets the caller read its meters around the timed part alone:
 *
 * <pre>
 * write topic=t records=1000 batch=16384    ready           The clients are connected.
 * go                                        {"seconds": 1}  Comes when the work is done.
 * end                                       done            Also cuts a paced job short.
 * </pre>
 *
 * Any failure ends the process, with its cause on stderr.
 */
public final class Driver {
    private final Map<String, Ledger> ledgers = new HashMap<>();
    private Latencies lastPaced;

    public static void main(String[] ignored) throws Exception {
        Thread.setDefaultUncaughtExceptionHandler((thread, failure) -> fail(failure));
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var driver = new Driver();
        System.out.println("started");
        for (String line; (line = input.readLine()) != null; ) {
            Job job = driver.prepare(new Command(line));
            System.out.println("ready");
            expect(input, "go");
            var worker = new Thread(() -> work(job), "job");
            worker.start();
            expect(input, "end");
            job.stop();
            worker.join();
            job.close();
            System.out.println("done");
        }
    }

    static void fail(Throwable failure) {
        failure.printStackTrace();
        Runtime.getRuntime().halt(1);
    }

    static void check(boolean holds, String otherwise) {
        if (!holds) throw new IllegalStateException(otherwise);
    }

    private Job prepare(Command command) throws Exception {
        String topic = command.text("topic");
        Ledger ledger = ledgers.get(topic);
        return switch (command.name) {
            case "create" -> () -> Topics.create(register(command), command);
            case "first-write" -> () -> Topics.firstWrite(register(command));
            case "append" -> () -> Topics.append(ledger);
            case "whole" -> () -> Topics.awaitWhole(ledger);
            case "delete" -> () -> Topics.delete(ledgers.remove(topic));
            case "write" -> new Write(ledger, command);
            case "paced" -> {
                var paced = new Paced(ledger, command);
                lastPaced = paced.latencies;
                yield paced;
            }
            case "latency" -> () -> lastPaced.within(command.numbers("windows"));
            case "read" -> new Read(ledger, command);
            case "readers" -> new Readers(ledger, command);
            case "one-by-one" -> new OneByOne(ledger, command);
            case "look-ups" -> new LookUps(ledger, command);
            default -> throw new IllegalArgumentException("there is no job " + command.name);
        };
    }

    private Ledger register(Command command) {
        var ledger = new Ledger(command);
        ledgers.put(ledger.topic, ledger);
        return ledger;
    }

    private static void work(Job job) {
        try {
            var fields = job.run().entrySet().stream().map(each -> '"' + each.getKey() + "\": " + each.getValue());
            System.out.println(fields.collect(Collectors.joining(", ", "{", "}")));
        } catch (Exception failure) {
            fail(failure);
        }
    }

    private static void expect(BufferedReader input, String word) throws Exception {
        check(word.equals(input.readLine()), "the next line should be " + word);
    }
}
