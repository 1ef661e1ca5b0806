import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;

/** A line of input: a job's name, and then NAME=VALUE words. */
final class Command {
    private static final String SETTING = "config.";

    final String name;
    private final Map<String, String> values = new HashMap<>();

    Command(String line) {
        String[] words = line.split(" ");
        name = words[0];
        for (int index = 1; index < words.length; index++) {
            String[] pair = words[index].split("=", 2);
            values.put(pair[0], pair[1]);
        }
    }

    String text(String key) {
        return Objects.requireNonNull(values.get(key), () -> name + " needs " + key);
    }

    int number(String key) {
        return Integer.parseInt(text(key));
    }

    long[] numbers(String key) {
        return Arrays.stream(text(key).split(",")).mapToLong(Long::parseLong).toArray();
    }

    /** The topic settings, which are given as config.NAME=VALUE. */
    Map<String, String> settings() {
        var settings = new HashMap<String, String>();
        values.forEach((key, value) -> {
            if (key.startsWith(SETTING)) settings.put(key.substring(SETTING.length()), value);
        });
        return settings;
    }
}
