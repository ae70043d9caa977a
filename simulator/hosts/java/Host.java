package groupsim;

import java.io.ByteArrayInputStream;
import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerPartitionAssignor;
import org.apache.kafka.common.Configurable;

/** Answers the requests of jvm.py on standard input and output, until its input ends. */
public final class Host {
    /** An assignor object, which answers the requests of its own kind. */
    interface Instance {
        void describe(Pipe pipe) throws IOException;

        void answer(String request, Pipe pipe) throws IOException;
    }

    private static final String BROKER_SIDE =
            "org.apache.kafka.coordinator.group.api.assignor.ConsumerGroupPartitionAssignor";
    private static final List<String> REAL_CLIENTS = List.of(
            "org.apache.kafka.clients.consumer.KafkaConsumer",
            "org.apache.kafka.clients.admin.",
            "org.apache.kafka.common.internals.KafkaFutureImpl");

    private final List<Instance> instances = new ArrayList<>();
    private UserClasses classes = new UserClasses();

    public static void main(String[] arguments) throws IOException {
        Pipe pipe = new Pipe(new FileInputStream(FileDescriptor.in), new FileOutputStream(FileDescriptor.out));
        System.setIn(new ByteArrayInputStream(new byte[0]));
        System.setOut(System.err);
        Thread main = Thread.currentThread();
        // This runs when an assignor calls System.exit, and when a loop is ended by SIGTERM.
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            StackTraceElement[] stack = main.getStackTrace();
            pipe.fail(isInRealClient(stack) ? "asked" : "ended", "", "", stack);
        }));
        new Thread(Host::haltWithParent).start();
        Host host = new Host();
        while (pipe.receive()) {
            try {
                host.answer(pipe);
            } catch (Throwable thrown) {
                while (thrown.getCause() != null
                        && (thrown instanceof InvocationTargetException
                                || thrown instanceof ExceptionInInitializerError)) {
                    thrown = thrown.getCause();
                }
                boolean asked = isInRealClient(thrown.getStackTrace())
                        || (thrown.getCause() != null && isInRealClient(thrown.getCause().getStackTrace()));
                String how = asked ? "asked" : "threw";
                pipe.fail(how, thrown.getClass().getName(), thrown.getMessage(), thrown.getStackTrace());
            }
        }
        Runtime.getRuntime().halt(0);
    }

    /** Whether the assignor is using a consumer or an admin client of its own. */
    private static boolean isInRealClient(StackTraceElement[] stack) {
        return Arrays.stream(stack)
                .anyMatch(frame -> REAL_CLIENTS.stream().anyMatch(frame.getClassName()::startsWith));
    }

    /** An assignor that loops would never see the end of the input. */
    private static void haltWithParent() {
        ProcessHandle.current().parent().ifPresent(parent -> {
            parent.onExit().join();
            Runtime.getRuntime().halt(1);
        });
    }

    private void answer(Pipe pipe) throws Exception {
        String request = pipe.readString();
        switch (request) {
            case "start":
                startLogging();
                Class.forName(ConsumerPartitionAssignor.class.getName());
                break;
            case "reset":
                instances.clear();
                if (classes.haveStaticState()) {
                    classes = new UserClasses();
                }
                return;
            case "side":
                pipe.writeString(side(load(pipe.readString())));
                break;
            case "create":
                Instance instance = create(load(pipe.readString()), pipe);
                pipe.writeInt(instances.size());
                instances.add(instance);
                instance.describe(pipe);
                break;
            default:
                instances.get(pipe.readInt()).answer(request, pipe);
        }
        pipe.reply();
    }

    /** Without a binding, SLF4J would put three lines of complaint in front of every report. */
    private static void startLogging() throws ReflectiveOperationException {
        PrintStream errors = System.err;
        System.setErr(new PrintStream(OutputStream.nullOutputStream()) {
            @Override
            public void write(byte[] bytes, int from, int length) {
                if (System.err != this) { // A logger may keep the stream that it first saw.
                    errors.write(bytes, from, length);
                }
            }
        });
        try {
            Class.forName("org.slf4j.LoggerFactory").getMethod("getILoggerFactory").invoke(null);
        } finally {
            System.setErr(errors);
        }
    }

    private Class<?> load(String name) throws ClassNotFoundException {
        Thread.currentThread().setContextClassLoader(classes);
        return classes.loadClass(name);
    }

    private static String side(Class<?> type) {
        if (ConsumerPartitionAssignor.class.isAssignableFrom(type)) {
            return "client";
        }
        try {
            return Class.forName(BROKER_SIDE).isAssignableFrom(type) ? "broker" : "neither";
        } catch (ClassNotFoundException noBrokerJars) {
            return "neither";
        }
    }

    /** As Kafka does: the public constructor without arguments, and then `configure`. */
    private static Instance create(Class<?> type, Pipe pipe) throws ReflectiveOperationException {
        Map<String, Object> properties = new HashMap<>();
        for (int left = pipe.readInt(); left > 0; left--) {
            properties.put(pipe.readString(), pipe.readString());
        }
        String group = (String) properties.get("group.id");
        String instanceId = (String) properties.get("group.instance.id");
        Object assignor = type.getConstructor().newInstance();
        if (assignor instanceof Configurable) {
            ((Configurable) assignor).configure(properties);
        }
        if (assignor instanceof ConsumerPartitionAssignor) {
            return new ClientSide((ConsumerPartitionAssignor) assignor, group, instanceId);
        }
        // It is compiled apart, because only those who need it have the broker's jars.
        return (Instance) Class.forName("groupsim.BrokerSide").getConstructor(Object.class).newInstance(assignor);
    }
}
