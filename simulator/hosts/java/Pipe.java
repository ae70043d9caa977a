package groupsim;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedInputStream;
import java.io.ByteArrayOutputStream;
import java.io.DataInputStream;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/** One request at a time, and its reply. Values are encoded as in Kafka's own protocol. */
final class Pipe {
    /** Native code and the JVM itself can write past System.out, so each reply is announced. */
    private static final byte[] ANNOUNCEMENT = "\0groupsim\n".getBytes(UTF_8);
    private static final int LONGEST_MESSAGE = 1000;

    private final DataInputStream input;
    private final OutputStream output;
    private final ByteArrayOutputStream reply = new ByteArrayOutputStream();
    private ByteBuffer request;

    Pipe(InputStream input, OutputStream output) {
        this.input = new DataInputStream(new BufferedInputStream(input, 1 << 16));
        this.output = output;
    }

    /** Waits for the next request. False at the end of the input. */
    boolean receive() throws IOException {
        try {
            byte[] bytes = new byte[input.readInt()];
            input.readFully(bytes);
            request = ByteBuffer.wrap(bytes);
        } catch (EOFException end) {
            return false;
        }
        reply.reset();
        writeString("returned");
        return true;
    }

    void reply() throws IOException {
        ByteBuffer framed = ByteBuffer.allocate(ANNOUNCEMENT.length + 4 + reply.size());
        output.write(framed.put(ANNOUNCEMENT).putInt(reply.size()).put(reply.toByteArray()).array());
    }

    void fail(String how, String type, String message, StackTraceElement[] stack) {
        reply.reset();
        writeString(how);
        writeString(type);
        writeString(message == null ? null : message.substring(0, Math.min(message.length(), LONGEST_MESSAGE)));
        writeString(UserClasses.innermostLine(stack));
        try {
            reply();
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    int readInt() {
        return request.getInt();
    }

    long readLong() {
        return request.getLong();
    }

    int[] readInts() {
        int[] values = new int[readInt()];
        for (int index = 0; index < values.length; index++) {
            values[index] = readInt();
        }
        return values;
    }

    String readString() {
        int length = request.getShort();
        return length < 0 ? null : new String(take(length), UTF_8);
    }

    List<String> readStrings() {
        List<String> texts = new ArrayList<>();
        for (int left = readInt(); left > 0; left--) {
            texts.add(readString());
        }
        return texts;
    }

    ByteBuffer readBytes() {
        return ByteBuffer.wrap(take(readInt()));
    }

    private byte[] take(int length) {
        byte[] bytes = new byte[length];
        request.get(bytes);
        return bytes;
    }

    void writeInt(int value) {
        writeShort(value >>> 16);
        writeShort(value);
    }

    private void writeShort(int value) {
        reply.write(value >>> 8);
        reply.write(value);
    }

    void writeString(String text) {
        byte[] bytes = text == null ? new byte[0] : text.getBytes(UTF_8);
        writeShort(text == null ? -1 : bytes.length);
        reply.writeBytes(bytes);
    }

    void writeBytes(ByteBuffer buffer) {
        writeInt(buffer == null ? -1 : buffer.remaining());
        if (buffer != null) {
            byte[] bytes = new byte[buffer.remaining()];
            buffer.duplicate().get(bytes);
            reply.writeBytes(bytes);
        }
    }
}
