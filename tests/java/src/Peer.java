import java.io.BufferedReader;
import java.io.File;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.redisson.Redisson;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;

/** Takes lock commands on standard input and runs them on Redisson. docs/testing.md has the protocol. */
public final class Peer {
    private static final PrintStream OUT =
            new PrintStream(new FileOutputStream(FileDescriptor.out), true, StandardCharsets.UTF_8);

    private Peer() {
    }

    /** Connects one client for each redisson.yaml and serves requests until the input ends. */
    public static void main(String[] files) {
        try {
            if (files.length == 0) {
                throw new IllegalArgumentException("usage: Peer redisson.yaml...");
            }
            List<RedissonClient> clients = new ArrayList<>();
            for (String file : files) {
                clients.add(Redisson.create(Config.fromYAML(new File(file))));
            }
            print("ready\t" + clients.get(0).getId());
            serve(new Locks(clients));
        } catch (IOException | RuntimeException error) {
            error.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }

    private static void serve(Locks locks) throws IOException {
        Map<String, Owner> owners = new HashMap<>();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            List<String> fields = List.of(line.split("\t", -1));
            if (fields.size() < 3) {
                fail(fields.get(0), "other", "a request needs an id, an owner and an operation");
            } else {
                owners.computeIfAbsent(fields.get(1), number -> new Owner(locks))
                        .submit(fields.get(0), fields.get(2), fields.subList(3, fields.size()));
            }
        }
    }

    static void succeed(String id, List<?> values) {
        StringBuilder line = new StringBuilder(id).append("\tok");
        values.forEach(value -> line.append('\t').append(value));
        print(line.toString());
    }

    static void fail(String id, String errorClass, String message) {
        print(String.join("\t", id, "err", errorClass, message.replaceAll("[\t\r\n]", " ")));
    }

    private static void print(String line) {
        OUT.print(line + "\n");
    }
}
