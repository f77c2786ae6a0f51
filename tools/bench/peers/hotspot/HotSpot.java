// SPDX-License-Identifier: MIT
import java.util.concurrent.CyclicBarrier;
import java.util.function.IntToLongFunction;

/**
 * The loops of ../loops.h for Java's synchronized.
 *
 * Usage: HotSpot WORKLOAD SIZE NANOSECONDS STEPS_INSIDE STEPS_OUTSIDE
 * Prints the nanoseconds per operation, or fails if a count is wrong.
 */
final class HotSpot {
	static final int WARM_UPS = 4;
	static final long WARM_UP_NS = 75_000_000;
	static final int SOLO_BATCH = 65536, PAIRS_BATCH = 128, WORK_BATCH = 8, SLOTS = 16;

	/* Not final, or the compiler could fold several steps of work into one. */
	static long multiplier = 6364136223846793005L;
	static int inside, outside;
	static volatile boolean stop;
	static volatile long sink;

	/* Guarded by this. */
	long count, state, put, taken;
	boolean closed;
	final long[] slots = new long[SLOTS];

	long pairs(int rounds) {
		for (int i = 0; i < rounds; i++) {
			synchronized (this) {
				count++;
			}
		}
		return rounds;
	}

	synchronized void descend(int depth) {
		count++;
		if (depth > 1)
			descend(depth - 1);
	}

	long recurse(int depth) {
		int rounds = SOLO_BATCH / depth;

		for (int i = 0; i < rounds; i++)
			descend(depth);
		return (long)rounds * depth;
	}

	static long churn(long state, int steps) {
		for (int i = 0; i < steps; i++)
			state = state * multiplier + 1;
		return state;
	}

	long work() {
		long result = 0;

		for (int i = 0; i < WORK_BATCH; i++) {
			synchronized (this) {
				count++;
				state = churn(state, inside);
			}
			result += churn(i, outside);
		}
		/* Keeps the work alive, with no store for the threads to fight over. */
		if (result == Long.MIN_VALUE)
			sink = result;
		return WORK_BATCH;
	}

	void await() {
		try {
			wait();
		} catch (InterruptedException e) {
			throw new IllegalStateException(e);
		}
	}

	synchronized long volley(int side) {
		while (!closed && count % 2 != side)
			await();
		if (closed)
			return 0;
		count++;
		notify();
		return 1;
	}

	synchronized long produce() {
		while (!closed && put - taken == SLOTS)
			await();
		if (closed)
			return 0;
		slots[(int)(put % SLOTS)] = ++put;
		notifyAll();
		return 0;
	}

	synchronized long consume() {
		while (!closed && put == taken)
			await();
		if (closed)
			return 0;
		if (slots[(int)(taken % SLOTS)] != ++taken)
			throw new IllegalStateException("an item is out of order");
		count++;
		notifyAll();
		return 1;
	}

	synchronized void close() {
		closed = true;
		notifyAll();
	}

	double perOperation(long elapsed, long operations) {
		if (operations == 0 || count != operations)
			throw new IllegalStateException("the count is " + count + " of " + operations);
		count = 0;
		return (double)elapsed / operations;
	}

	double alone(long ns, IntToLongFunction batch) {
		long start = System.nanoTime(), elapsed, operations = 0;

		do {
			operations += batch.applyAsLong(0);
			elapsed = System.nanoTime() - start;
		} while (elapsed < ns);
		return perOperation(elapsed, operations);
	}

	/* Each thread repeats the batch, which gets the thread's index and returns its operations. */
	double together(int size, long ns, IntToLongFunction batch) throws Exception {
		long[] start = new long[1], counts = new long[size];
		CyclicBarrier gate = new CyclicBarrier(size + 1, () -> start[0] = System.nanoTime());
		Thread[] threads = new Thread[size];
		long operations = 0;

		stop = closed = false;
		for (int i = 0; i < size; i++) {
			int index = i;

			threads[i] = new Thread(() -> counts[index] = repeat(gate, batch, index));
			threads[i].start();
		}
		gate.await();
		Thread.sleep(ns / 1_000_000);
		stop = true;
		close();
		for (int i = 0; i < size; i++) {
			threads[i].join();
			operations += counts[i];
		}
		return perOperation(System.nanoTime() - start[0], operations);
	}

	static long repeat(CyclicBarrier gate, IntToLongFunction batch, int index) {
		long operations = 0;

		try {
			gate.await();
		} catch (Exception e) {
			throw new IllegalStateException(e);
		}
		do {
			operations += batch.applyAsLong(index);
		} while (!stop);
		return operations;
	}

	double run(String workload, int size, long ns) throws Exception {
		return switch (workload) {
		case "own", "after-two" -> alone(ns, i -> pairs(SOLO_BATCH));
		case "recursive" -> alone(ns, i -> recurse(size));
		case "saturated" -> together(size, ns, i -> pairs(PAIRS_BATCH));
		case "work" -> together(size, ns, i -> work());
		case "ping-pong" -> together(2, ns, this::volley);
		case "queue" -> together(2 * size, ns, i -> i % 2 == 0 ? produce() : consume());
		default -> throw new IllegalArgumentException(workload);
		};
	}

	public static void main(String[] args) throws Exception {
		HotSpot object = new HotSpot();
		int size = Integer.parseInt(args[1]);

		Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
			error.printStackTrace();
			Runtime.getRuntime().halt(1);
		});
		inside = Integer.parseInt(args[3]);
		outside = Integer.parseInt(args[4]);
		if (args[0].equals("after-two")) {
			object.alone(0, i -> object.pairs(1));
			object.together(1, 0, i -> object.pairs(1));
		}
		for (int i = 0; i < WARM_UPS; i++)
			object.run(args[0], size, WARM_UP_NS);
		System.out.println(object.run(args[0], size, Long.parseLong(args[2])));
	}
}
