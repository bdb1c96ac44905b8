import java.util.Arrays;
import java.util.List;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;

/** Finds a lock by its kind and name. What older Redisson releases lack is called by reflection. */
final class Locks {
    private final List<RedissonClient> clients;
    private final RedissonClient client;

    Locks(List<RedissonClient> clients) {
        this.clients = clients;
        this.client = clients.get(0);
    }

    RLock get(String kind, String name) {
        return switch (kind) {
            case "lock" -> client.getLock(name);
            case "fair" -> client.getFairLock(name);
            case "read" -> client.getReadWriteLock(name).readLock();
            case "write" -> client.getReadWriteLock(name).writeLock();
            case "spin" -> client.getSpinLock(name);
            case "fenced" -> newer("getFencedLock", name);
            case "non-reentrant" -> newer("getNonReentrantLock", name);
            case "non-reentrant-fair" -> newer("getNonReentrantFairLock", name);
            case "multi" ->
                client.getMultiLock(Arrays.stream(name.split(",")).map(client::getLock).toArray(RLock[]::new));
            case "redlock" -> redLock(name);
            default -> throw new IllegalArgumentException("unknown kind " + kind);
        };
    }

    static Object token(RLock fenced) throws ReflectiveOperationException {
        return fenced.getClass().getMethod("getToken").invoke(fenced);
    }

    @SuppressWarnings("deprecation")
    private RLock redLock(String name) {
        return client.getRedLock(clients.stream().map(each -> each.getLock(name)).toArray(RLock[]::new));
    }

    private RLock newer(String method, String name) {
        try {
            return (RLock) RedissonClient.class.getMethod(method, String.class).invoke(client, name);
        } catch (ReflectiveOperationException error) {
            throw new UnsupportedOperationException("this Redisson can't " + method, error);
        }
    }
}
