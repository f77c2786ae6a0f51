// SPDX-License-Identifier: MIT
/* One thread posts small handlers to an Asio pool of four. */
#include <asio/post.hpp>
#include <asio/thread_pool.hpp>
#include <atomic>
#include <cstdint>
#include <err.h>

constexpr std::size_t THREADS = 4;
constexpr std::uint64_t HANDLERS = 300000;

int main()
try {
	std::atomic<std::uint64_t> sum{ 0 };
	asio::thread_pool pool(THREADS);

	for (std::uint64_t i = 1; i <= HANDLERS; i++)
		asio::post(pool, [&sum, i] { sum += i; });
	pool.join();

	if (sum != HANDLERS * (HANDLERS + 1) / 2)
		errx(1, "a handler was lost, or ran twice");
} catch (const std::exception &error) {
	errx(1, "%s", error.what());
}
