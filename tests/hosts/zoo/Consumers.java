import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.*;
import java.util.regex.Pattern;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * Plain consumers of any release from 2.8. Each line of input starts one:
 * `NAME TOPICS key=value...`, where TOPICS is a list with commas or ~pattern. It prints what each one owns.
 */
public final class Consumers {
    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split(" ");
            new Thread(() -> consume(words)).start();
        }
        Runtime.getRuntime().halt(0);
    }

    private static void consume(String[] words) {
        String name = words[0];
        Map<String, Object> config = new HashMap<>();
        for (String entry : List.of(words).subList(2, words.length)) {
            config.put(entry.split("=")[0], entry.split("=")[1]);
        }
        try (KafkaConsumer<String, String> consumer =
                new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
            if (words[1].startsWith("~")) {
                consumer.subscribe(Pattern.compile(words[1].substring(1)));
            } else {
                consumer.subscribe(List.of(words[1].split(",")));
            }
            for (String shown = ""; ; ) {
                consumer.poll(Duration.ofMillis(100));
                String owned = new TreeSet<>(consumer.assignment().stream().map(Object::toString).toList()).toString();
                if (!owned.equals(shown)) {
                    System.out.println(name + " owns " + (shown = owned));
                }
            }
        } catch (RuntimeException error) {
            System.out.println(name + " threw " + error);
        }
    }
}
