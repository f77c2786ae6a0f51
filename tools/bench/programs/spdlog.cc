// SPDX-License-Identifier: MIT
/* Four threads write to one spdlog file logger, in the current directory. */
#include <array>
#include <err.h>
#include <fstream>
#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/spdlog.h>
#include <string>
#include <thread>

constexpr std::size_t THREADS = 4;
constexpr std::size_t MESSAGES = 150000;
constexpr const char *PATH = "requests.log";

static std::size_t count_lines()
{
	std::ifstream file(PATH);
	std::size_t count = 0;

	for (std::string line; std::getline(file, line);)
		count++;
	return count;
}

int main()
try {
	auto logger = spdlog::basic_logger_mt("server", PATH);
	std::array<std::thread, THREADS> threads;

	for (std::size_t worker = 0; worker < THREADS; worker++) {
		threads[worker] = std::thread([&logger, worker] {
			for (std::size_t i = 0; i < MESSAGES; i++)
				logger->info("worker {} served request {}", worker, i);
		});
	}
	for (auto &thread : threads)
		thread.join();
	logger->flush();

	if (count_lines() != THREADS * MESSAGES)
		errx(1, "the log does not have a line for each message");
} catch (const std::exception &error) {
	errx(1, "%s", error.what());
}
