import java.time.Duration;
import java.time.Instant;
import java.util.*;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** A consumer that prints what it gains and loses, and leaves when its input ends. */
public class GroupMember implements ConsumerRebalanceListener {
    public static void main(String[] arguments) {
        Map<String, Object> config = Map.of(
            "bootstrap.servers", arguments[0],
            "group.id", arguments[1],
            "client.id", arguments[2],
            "partition.assignment.strategy", "org.apache.kafka.clients.consumer." + arguments[3],
            "heartbeat.interval.ms", arguments[4],
            "group.protocol", "classic",
            "enable.auto.commit", false);
        var inputEnded = CompletableFuture.supplyAsync(() -> new Scanner(System.in).hasNext());
        var bytes = new ByteArrayDeserializer();
        try (var consumer = new KafkaConsumer<>(config, bytes, bytes)) {
            consumer.subscribe(List.of(arguments[5]), new GroupMember());
            while (!inputEnded.isDone()) {
                consumer.poll(Duration.ofMillis(200));
            }
        }
    }

    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
        report("gained", partitions);
    }

    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
        report("lost", partitions);
    }

    static void report(String change, Collection<TopicPartition> partitions) {
        long now = Duration.between(Instant.EPOCH, Instant.now()).toNanos();
        var numbers = partitions.stream().map(TopicPartition::partition).toList();
        System.out.println("{\"at_ns\": " + now + ", \"" + change + "\": " + numbers + "}");
    }
}
