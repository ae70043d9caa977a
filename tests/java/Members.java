import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.RebalanceInProgressException;
import org.apache.kafka.common.errors.RetriableException;
import org.apache.kafka.common.serialization.StringDeserializer;

/** Any number of consumers, a thread each. Orders come in and events go out as lines of JSON. */
public class Members {
    static final ObjectMapper JSON = new ObjectMapper();
    static final Duration POLL = Duration.ofMillis(100);
    static final long PULSE_MS = 250;

    public static void main(String[] arguments) throws Exception {
        Map<Integer, Member> members = new HashMap<>();
        new Thread(Members::reportStarvation).start();
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            JsonNode order = JSON.readTree(line);
            members.computeIfAbsent(order.get("id").asInt(), id -> new Member(id, order)).obey(order);
        }
        Runtime.getRuntime().halt(0);
    }

    static void report(Integer id, String kind, Object detail) {
        var event = JSON.createArrayNode().add(id).add(System.currentTimeMillis() / 1e3).add(kind);
        System.out.println(event.add(JSON.<JsonNode>valueToTree(detail)));
    }

    static void reportStarvation() {
        while (true) {
            long due = System.currentTimeMillis() + PULSE_MS;
            pause(PULSE_MS * 1_000_000);
            long late = System.currentTimeMillis() - due;
            if (late > PULSE_MS) report(null, "starved", late / 1e3);
        }
    }

    static void pause(long nanoseconds) {
        java.util.concurrent.locks.LockSupport.parkNanos(nanoseconds);
    }

    static class Member extends Thread implements ConsumerRebalanceListener {
        final int id;
        final Map<String, Object> config = new HashMap<>();
        final long handlerNs;
        final boolean commitsFirst, commitsAfter;
        final BlockingQueue<List<String>> subscriptions = new LinkedBlockingQueue<>();
        volatile boolean asleep, leaving, killed;
        boolean uncommitted;
        KafkaConsumer<String, String> consumer;

        Member(int id, JsonNode order) {
            this.id = id;
            order.get("config").properties().forEach(e -> config.put(e.getKey(), e.getValue().asText()));
            handlerNs = Math.round(order.get("handler_ms").asDouble() * 1e6);
            commitsFirst = order.get("delivery").asText().equals("at-most-once");
            if (commitsFirst) config.put("enable.auto.commit", "false");
            commitsAfter = !commitsFirst && "false".equals(config.get("enable.auto.commit"));
        }

        void obey(JsonNode order) {
            switch (order.get("order").asText()) {
                case "start" -> start();
                case "subscribe" -> subscriptions.add(List.of(JSON.convertValue(order.get("topics"), String[].class)));
                case "sleep" -> asleep = true;
                case "wake" -> asleep = false;
                case "leave" -> leaving = true;
                case "kill" -> killed = leaving = true;
                default -> throw new IllegalArgumentException(order.toString());
            }
        }

        public void run() {
            try {
                consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer());
                tell("ready", null);
                while (!leaving) {
                    waitWhileAsleep();
                    if (!subscriptions.isEmpty()) {
                        consumer.subscribe(subscriptions.remove(), this);
                        tell("subscribed", null);
                    } else if (consumer.subscription().isEmpty()) {
                        pause(10_000_000);
                    } else {
                        handle(consumer.poll(POLL));
                    }
                }
                if (!killed) consumer.close();
            } catch (RuntimeException error) {
                tell("died", error + (error.getCause() == null ? "" : ": " + error.getCause()));
            }
            tell("ended", null);
            killed = true;
            if (consumer != null) consumer.close(CloseOptions.timeout(Duration.ZERO)
                .withGroupMembershipOperation(CloseOptions.GroupMembershipOperation.REMAIN_IN_GROUP));
        }

        void handle(ConsumerRecords<String, String> polled) {
            if (polled.isEmpty()) return;
            Deque<ConsumerRecord<String, String>> inHand = new ArrayDeque<>();
            polled.forEach(inHand::add);
            if (!commitsFirst || commit()) {
                while (!inHand.isEmpty() && !leaving) {
                    var record = inHand.remove();
                    pause(handlerNs);
                    waitWhileAsleep();
                    tell("handled", Arrays.asList(record.topic(), record.partition(), record.offset(), serial(record)));
                }
            }
            inHand.descendingIterator().forEachRemaining(
                record -> consumer.seek(new TopicPartition(record.topic(), record.partition()), record.offset()));
            if (commitsAfter || !inHand.isEmpty()) uncommitted = !commit();
        }

        static Integer serial(ConsumerRecord<String, String> record) {
            var header = record.headers().lastHeader("serial");
            return header == null ? null : Integer.valueOf(new String(header.value()));
        }

        boolean commit() {
            try {
                if (!killed) consumer.commitSync();
                return !killed;
            } catch (CommitFailedException | RebalanceInProgressException | RetriableException refused) {
                return false;
            }
        }

        void waitWhileAsleep() {
            if (asleep) tell("asleep", null);
            while (asleep && !leaving) pause(10_000_000);
        }

        void tell(String kind, Object detail) {
            if (!killed) report(id, kind, detail);
        }

        void tellOf(String kind, Collection<TopicPartition> partitions) {
            tell(kind, partitions.stream().map(p -> List.of(p.topic(), p.partition())).toList());
        }

        public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
            tellOf("assigned", partitions);
        }

        public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
            if (uncommitted) uncommitted = !commit();
            tellOf("revoked", partitions);
        }

        public void onPartitionsLost(Collection<TopicPartition> partitions) {
            uncommitted = false;
            tellOf("lost", partitions);
        }
    }
}
