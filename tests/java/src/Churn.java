import java.io.IOException;
import java.io.RandomAccessFile;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import org.HdrHistogram.Histogram;
import org.redisson.api.RLock;

/** Workers that acquire and release as fast as they can, through the blocking or the asynchronous API. */
final class Churn {
    private static final int COUNTER_DIGITS = 20;
    private static final long WORK_NANOS = 2_000_000;
    /** Owner ids for asynchronous workers, far above any thread's. */
    private static final AtomicLong ASYNC_IDS = new AtomicLong(1_000_000);

    private final Locks locks;
    private final String kind;
    private final String name;
    private final int workers;
    private final long end;
    private final String mode;

    Churn(Locks locks, List<String> args) {
        this.locks = locks;
        kind = args.get(0);
        name = args.get(1);
        workers = Integer.parseInt(args.get(2));
        end = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(Long.parseLong(args.get(3)));
        mode = args.get(4);
        if (!List.of("own", "shared", "count", "work").contains(mode)) {
            throw new IllegalArgumentException("unknown mode " + mode);
        }
    }

    /** Returns the cycles, then the median, 99th percentile and longest acquire in microseconds. */
    List<Long> run(boolean async) {
        List<Worker> started = new ArrayList<>();
        for (int i = 0; i < workers; i++) {
            Worker worker = new Worker("own".equals(mode) ? ownName(i) : name);
            started.add(worker);
            if (async) {
                worker.cycleAsync(ASYNC_IDS.incrementAndGet());
            } else {
                new Thread(worker::loop).start();
            }
        }
        Histogram all = new Histogram(2);
        for (Worker worker : started) {
            worker.done.join();
            all.add(worker.waits);
        }
        return List.of(
                all.getTotalCount(), all.getValueAtPercentile(50), all.getValueAtPercentile(99), all.getMaxValue());
    }

    private String ownName(int worker) {
        return ("multi".equals(kind) ? name.replace(",", ":" + worker + ",") : name) + ":" + worker;
    }

    /** Adds one to the counter file, in a way that loses updates unless the lock works. */
    private static void count() {
        String path = Objects.requireNonNull(System.getenv("PEER_COUNTER"), "PEER_COUNTER is not set");
        try (RandomAccessFile file = new RandomAccessFile(path, "rw")) {
            byte[] digits = new byte[COUNTER_DIGITS];
            file.readFully(digits);
            long next = Long.parseLong(new String(digits, StandardCharsets.US_ASCII)) + 1;
            file.seek(0);
            file.writeBytes(String.format(Locale.ROOT, "%0" + COUNTER_DIGITS + "d", next));
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    private final class Worker {
        private final String lockName;
        private final Histogram waits = new Histogram(2);
        private final CompletableFuture<Void> done = new CompletableFuture<>();

        Worker(String lockName) {
            this.lockName = lockName;
        }

        void loop() {
            try {
                for (long start = System.nanoTime(); start - end < 0; start = System.nanoTime()) {
                    RLock lock = locks.get(kind, lockName);
                    lock.lock();
                    try {
                        work(start);
                    } finally {
                        lock.unlock();
                    }
                }
                done.complete(null);
            } catch (RuntimeException error) {
                done.completeExceptionally(error);
            }
        }

        void cycleAsync(long id) {
            long start = System.nanoTime();
            if (start - end >= 0) {
                done.complete(null);
                return;
            }
            RLock lock = locks.get(kind, lockName);
            lock.lockAsync(id).thenCompose(acquired -> {
                work(start);
                return lock.unlockAsync(id);
            }).thenRun(() -> cycleAsync(id)).exceptionally(error -> {
                done.completeExceptionally(error);
                return null;
            });
        }

        private void work(long start) {
            waits.recordValue(TimeUnit.NANOSECONDS.toMicros(System.nanoTime() - start));
            if ("count".equals(mode)) {
                count();
            } else if ("work".equals(mode)) {
                long until = System.nanoTime() + WORK_NANOS;
                while (System.nanoTime() - until < 0) {
                    Thread.onSpinWait();
                }
            }
        }
    }
}
