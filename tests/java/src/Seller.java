import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import org.redisson.Redisson;
import org.redisson.api.RBucket;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;
import org.redisson.client.codec.LongCodec;
import org.redisson.config.Config;

/** The Java side of the stock example. The stock in each key is guarded by the lock "lock:" + key. */
public final class Seller {
    private final RedissonClient client;
    private final AtomicInteger orders;
    private final long workMillis;

    private Seller(RedissonClient client, int orders, long workMillis) {
        this.client = client;
        this.orders = new AtomicInteger(orders);
        this.workMillis = workMillis;
    }

    /** Takes redisson.yaml, threads, orders, the milliseconds of a sale, and keys. Starts on a line of input. */
    public static void main(String[] args) throws IOException, InterruptedException, ExecutionException {
        RedissonClient client = Redisson.create(Config.fromYAML(new File(args[0])));
        ExecutorService pool = Executors.newCachedThreadPool();
        try {
            Seller seller = new Seller(client, Integer.parseInt(args[2]), Long.parseLong(args[3]));
            List<Callable<Integer>> threads = new ArrayList<>();
            for (int i = 0; i < Integer.parseInt(args[1]); i++) {
                List<String> keys = new ArrayList<>(Arrays.asList(args).subList(4, args.length));
                Collections.rotate(keys, i);
                threads.add(() -> seller.serve(keys));
            }
            System.out.println("is ready");
            System.in.read();
            int sold = 0;
            for (Future<Integer> thread : pool.invokeAll(threads)) {
                sold += thread.get();
            }
            System.out.println("sold " + sold);
        } finally {
            pool.shutdown();
            client.shutdown();
        }
    }

    /** Serves orders from the first of the keys that still has stock. */
    private int serve(List<String> keys) throws InterruptedException {
        int sold = 0;
        while (orders.getAndDecrement() > 0) {
            while (!keys.isEmpty() && !deduct(keys.get(0))) {
                keys.remove(0);
            }
            if (!keys.isEmpty()) {
                sold++;
            }
        }
        return sold;
    }

    private boolean deduct(String key) throws InterruptedException {
        RLock lock = client.getLock("lock:" + key);
        lock.lock();
        try {
            RBucket<Long> stock = client.getBucket(key, LongCodec.INSTANCE);
            long left = stock.get();
            if (left == 0) {
                return false;
            }
            Thread.sleep(workMillis);
            stock.set(left - 1);
            return true;
        } finally {
            lock.unlock();
        }
    }
}
