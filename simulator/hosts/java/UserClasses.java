package groupsim;

import java.io.IOException;
import java.io.InputStream;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.net.URL;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;

/** Loads its own copy of the user's classes, so that a new loader has new static fields. */
final class UserClasses extends ClassLoader {
    private static final String NAME = "assignor";
    private static final String KAFKA = "org.apache.kafka.";
    private static final List<String> SHARED = List.of("java.", KAFKA, "org.slf4j.", "org.apache.logging.");
    private static final List<String> IMMUTABLE = List.of("java.lang.String", "org.slf4j.Logger");
    private static final Map<String, byte[]> CLASS_FILES = new ConcurrentHashMap<>();

    private final List<Class<?>> unexamined = new CopyOnWriteArrayList<>();

    UserClasses() {
        super(NAME, Host.class.getClassLoader());
    }

    @Override
    protected synchronized Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
        Class<?> loaded = findLoadedClass(name);
        if (loaded != null) {
            return loaded;
        }
        byte[] file = classFile(name);
        if (file == null) {
            return super.loadClass(name, resolve);
        }
        loaded = defineClass(name, file, 0, file.length);
        unexamined.add(loaded);
        return loaded;
    }

    /** Null for the classes of the JDK, of Kafka and of loggers. */
    private byte[] classFile(String name) throws ClassNotFoundException {
        for (String prefix : SHARED) {
            if (name.startsWith(prefix)) {
                return null;
            }
        }
        if (!CLASS_FILES.containsKey(name)) {
            URL place = getParent().getResource(name.replace('.', '/') + ".class");
            if (place == null || place.getProtocol().equals("jrt")) {
                return null;
            }
            try (InputStream file = place.openStream()) {
                CLASS_FILES.put(name, file.readAllBytes());
            } catch (IOException error) {
                throw new ClassNotFoundException(name, error);
            }
        }
        return CLASS_FILES.get(name);
    }

    /** If they have none, the next run can use these classes, which the JIT has compiled. */
    boolean haveStaticState() {
        while (!unexamined.isEmpty()) {
            try {
                for (Field field : unexamined.remove(0).getDeclaredFields()) {
                    if (Modifier.isStatic(field.getModifiers()) && !isConstant(field)) {
                        return true;
                    }
                }
            } catch (LinkageError unusedFieldOfMissingType) {
                return true;
            }
        }
        return false;
    }

    private static boolean isConstant(Field field) {
        Class<?> type = field.getType();
        boolean immutable = type.isPrimitive() || IMMUTABLE.contains(type.getName());
        return Modifier.isFinal(field.getModifiers()) && immutable;
    }

    /** The last line that ran of the user's own code, or else of Kafka's, or null. */
    static String innermostLine(StackTraceElement[] stack) {
        StackTraceElement found = null;
        for (StackTraceElement frame : stack) {
            if (NAME.equals(frame.getClassLoaderName())) {
                found = frame;
                break;
            }
            if (found == null && frame.getClassName().startsWith(KAFKA)) {
                found = frame;
            }
        }
        return found == null ? null : found.getFileName() + ":" + found.getLineNumber() + " in " + found.getMethodName();
    }
}
