import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import org.apache.kafka.common.utils.internals.Exit;

/**
 * Runs the main methods of Kafka's tools one after another, to save starting a JVM for each.
 *
 * <p>Each line of input is a call, and is answered with a line. A tool sees what it would see in a process of its own:
 * its arguments, its input, an exit that ends it, and then its shutdown hooks.
 */
public final class Tools {
    record Call(String tool, String[] arguments, String input) {}

    record Outcome(int status, String output, String errors) {}

    private static final class Exited extends Error {
        private static final long serialVersionUID = 1;

        Exited() {
            super("the tool has exited", null, false, false);
        }
    }

    private Tools() {}

    public static void main(String[] args) throws Exception {
        var json = new ObjectMapper();
        var calls = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var outcomes = System.out;
        for (String line = calls.readLine(); line != null; line = calls.readLine()) {
            outcomes.println(json.writeValueAsString(run(json.readValue(line, Call.class))));
        }
    }

    private static Outcome run(Call call) throws ReflectiveOperationException {
        var output = new ByteArrayOutputStream();
        var errors = new ByteArrayOutputStream();
        System.setIn(new ByteArrayInputStream(call.input().getBytes(StandardCharsets.UTF_8)));
        System.setOut(new PrintStream(output, true, StandardCharsets.UTF_8));
        System.setErr(new PrintStream(errors, true, StandardCharsets.UTF_8));

        // Only the first status counts, as a tool may catch its own exit and then exit again.
        List<Integer> statuses = new ArrayList<>();
        List<Runnable> hooks = new ArrayList<>();
        Exit.setShutdownHookAdder((name, hook) -> hooks.add(hook));
        Exit.setExitProcedure((status, message) -> {
            statuses.add(status);
            throw new Exited();
        });
        var main = Class.forName("org.apache.kafka.tools." + call.tool()).getMethod("main", String[].class);
        try {
            main.invoke(null, (Object) call.arguments());
            statuses.add(0);
        } catch (InvocationTargetException thrown) {
            if (!(thrown.getCause() instanceof Exited)) {
                thrown.getCause().printStackTrace();
                statuses.add(1);
            }
        }
        hooks.forEach(Runnable::run);
        return new Outcome(
                statuses.get(0), output.toString(StandardCharsets.UTF_8), errors.toString(StandardCharsets.UTF_8));
    }
}
