import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.util.HexFormat;
import org.apache.kafka.clients.consumer.internals.ConsumerProtocol;
import org.apache.kafka.common.utils.Utils;

/** Decodes each line of hex as a subscription or an assignment, and prints it encoded again. */
public class Recode {
    public static void main(String[] arguments) throws Exception {
        var hex = HexFormat.of();
        new BufferedReader(new InputStreamReader(System.in)).lines().forEach(line -> {
            var bytes = ByteBuffer.wrap(hex.parseHex(line));
            short version = bytes.getShort(0);
            var again = arguments[0].equals("subscription")
                ? ConsumerProtocol.serializeSubscription(ConsumerProtocol.deserializeSubscription(bytes), version)
                : ConsumerProtocol.serializeAssignment(ConsumerProtocol.deserializeAssignment(bytes), version);
            System.out.println(hex.formatHex(Utils.toArray(again)));
        });
    }
}
