import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import org.redisson.api.RLock;

/** One thread, which runs one owner's requests in order. */
final class Owner {
    private static final int MANY_AT_ONCE = 256;

    private final Locks locks;
    private final ExecutorService executor = Executors.newSingleThreadExecutor();
    /** The object that took each lock. It remembers the lease, which a partial release needs. */
    private final Map<List<String>, RLock> taken = new HashMap<>();
    /** Whether each unanswered lock request is cancelled, oldest first. Guarded by this. */
    private final Deque<AtomicBoolean> pending = new ArrayDeque<>();
    /** The thread, while it is in a lock request. Guarded by this. */
    private Thread locking;

    Owner(Locks locks) {
        this.locks = locks;
    }

    synchronized void submit(String id, String operation, List<String> args) {
        if ("cancel".equals(operation)) {
            if (!pending.isEmpty()) {
                pending.getFirst().set(true);
            }
            if (locking != null) {
                locking.interrupt();
            }
            Peer.succeed(id, List.of());
            return;
        }
        if ("is-asleep".equals(operation)) {
            Peer.succeed(id, List.of(isAsleep()));
            return;
        }
        if ("lock".equals(operation)) {
            pending.addLast(new AtomicBoolean());
        }
        executor.execute(() -> answer(id, operation, args));
    }

    /** Whether the thread is parked on the semaphore that an unlock message releases. */
    private boolean isAsleep() {
        StackTraceElement[] stack = locking == null ? new StackTraceElement[0] : locking.getStackTrace();
        return stack.length > 0 && "park".equals(stack[0].getMethodName())
                && Arrays.stream(stack).anyMatch(frame -> Semaphore.class.getName().equals(frame.getClassName()));
    }

    private void answer(String id, String operation, List<String> args) {
        try {
            Peer.succeed(id, run(operation, args));
        } catch (CancellationException error) {
            Peer.fail(id, "cancelled", error.toString());
        } catch (Exception error) {
            Peer.fail(id, "unlock".equals(operation) && isNotHeld(error) ? "not-held" : "other", error.toString());
        }
    }

    private static boolean isNotHeld(Throwable error) {
        return error != null && (error instanceof IllegalMonitorStateException || isNotHeld(error.getCause()));
    }

    private List<?> run(String operation, List<String> args) throws Exception {
        return switch (operation) {
            case "lock" -> List.of(lockUnlessCancelled(args));
            case "unlock" -> {
                find(args).unlock();
                yield List.of();
            }
            case "force-unlock" -> List.of(find(args).forceUnlock());
            case "is-locked" -> List.of(find(args).isLocked());
            case "is-held" -> List.of(find(args).isHeldByCurrentThread());
            case "hold-count" -> List.of(find(args).getHoldCount());
            case "ttl" -> List.of(find(args).remainTimeToLive());
            case "token" -> List.of(Locks.token(find(args)));
            case "hold-many" -> holdMany(args.get(0), Integer.parseInt(args.get(1)));
            case "churn" -> new Churn(locks, args).run(false);
            case "churn-async" -> new Churn(locks, args).run(true);
            default -> throw new IllegalArgumentException("unknown operation " + operation);
        };
    }

    private RLock find(List<String> args) {
        RLock lock = taken.get(args.subList(0, 2));
        return lock != null ? lock : locks.get(args.get(0), args.get(1));
    }

    private boolean lockUnlessCancelled(List<String> args) throws InterruptedException {
        AtomicBoolean cancelled;
        synchronized (this) {
            cancelled = pending.getFirst();
            locking = Thread.currentThread();
        }
        try {
            if (cancelled.get()) {
                throw new InterruptedException();
            }
            return lock(args);
        } catch (InterruptedException | RuntimeException error) {
            if (cancelled.get()) {
                throw new CancellationException(error.toString());
            }
            throw error;
        } finally {
            synchronized (this) {
                pending.removeFirst();
                locking = null;
                Thread.interrupted();
            }
        }
    }

    private boolean lock(List<String> args) throws InterruptedException {
        RLock lock = locks.get(args.get(0), args.get(1));
        long wait = Long.parseLong(args.get(2));
        long lease = Long.parseLong(args.get(3));
        boolean acquired = true;
        if (wait < 0) {
            lock.lockInterruptibly(lease, TimeUnit.MILLISECONDS);
        } else if (wait == 0 && lease < 0) {
            acquired = lock.tryLock();
        } else {
            acquired = lock.tryLock(wait, lease, TimeUnit.MILLISECONDS);
        }
        if (acquired) {
            taken.put(args.subList(0, 2), lock);
        }
        return acquired;
    }

    private List<?> holdMany(String name, int count) throws InterruptedException {
        Semaphore room = new Semaphore(MANY_AT_ONCE);
        CompletableFuture<Void> outcome = new CompletableFuture<>();
        for (int i = 0; i < count && !outcome.isDone(); i++) {
            room.acquire();
            locks.get("lock", name + ":" + i).lockAsync().whenComplete((done, error) -> {
                if (error != null) {
                    outcome.completeExceptionally(error);
                }
                room.release();
            });
        }
        room.acquire(MANY_AT_ONCE);
        outcome.complete(null);
        outcome.join();
        return List.of();
    }
}
