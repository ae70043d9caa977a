import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.HexFormat;
import org.apache.kafka.clients.producer.internals.BuiltInPartitioner;

/** For each line "COUNT HEX_KEY", prints the partition that Java's producer would choose. */
public class KeyPartitions {
    public static void main(String[] arguments) {
        new BufferedReader(new InputStreamReader(System.in)).lines().forEach(line -> {
            String[] fields = line.split(" ", -1);
            byte[] key = HexFormat.of().parseHex(fields[1]);
            System.out.println(BuiltInPartitioner.partitionForKey(key, Integer.parseInt(fields[0])));
        });
    }
}
