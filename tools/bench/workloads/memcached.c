// SPDX-License-Identifier: MIT
/* Debian's memcached on loopback. Requests are pipelined, so that the server does the work. */
#include <arpa/inet.h>
#include <errno.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "../program.h"
#include "team.h"
#include "workloads.h"

#define KEYS_AT_ONCE 32
#define SET_AND_GET  "set k%03u 0 0 5\r\nvalue\r\nget k%03u\r\n"
#define ANSWERS	     "STORED\r\nVALUE k%03u 0 5\r\nvalue\r\nEND\r\n"

static struct tally client(const struct worker *worker)
{
	char requests[KEYS_AT_ONCE * sizeof(SET_AND_GET)], expected[KEYS_AT_ONCE * sizeof(ANSWERS)];
	char answers[sizeof(expected)];
	int fd = socket(AF_INET, SOCK_STREAM, 0), asked = 0, due = 0;
	struct tally tally = { 0, 0 };

	for (unsigned int key = 0; key < KEYS_AT_ONCE; key++) {
		asked += snprintf(requests + asked, sizeof(SET_AND_GET), SET_AND_GET, key, key);
		due += snprintf(expected + due, sizeof(ANSWERS), ANSWERS, key);
	}
	if (fd < 0 || connect(fd, worker->team->context, sizeof(struct sockaddr_in)))
		die_errno(errno, "connect");

	for (; !team_stopping(worker->team); tally.count += 2 * (uint64_t)KEYS_AT_ONCE) {
		if (send(fd, requests, asked, 0) != asked ||
		    recv(fd, answers, due, MSG_WAITALL) != due ||
		    memcmp(answers, expected, due) != 0)
			die("memcached gave a wrong answer");
	}
	close(fd);
	return tally;
}

/* The server takes any free port, and names it in a file once it listens. */
static pid_t start_server(const struct cell *cell, struct sockaddr_in *address)
{
	char path[sizeof(CELL_DIRECTORY "/port")];
	const struct passwd *user = getpwuid(getuid());
	char line[64] = "";
	pid_t server;
	FILE *ports;

	if (!user)
		die_errno(errno, "cannot prepare for memcached");
	snprintf(path, sizeof(path), "%s/port", cell->directory);
	setenv("MEMCACHED_PORT_FILENAME", path, 1);
	server = program_start((const char *[]){ "memcached", "--listen=127.0.0.1", "--port=-1",
						 "--threads=4", "--user", user->pw_name, NULL },
			       NULL, stderr);
	while (!(ports = fopen(path, "r")))
		sleep_ns(NSEC_PER_MSEC);
	if (!fgets(line, sizeof(line), ports) || !strchr(line, ':'))
		die("memcached named no port");
	fclose(ports);

	*address = (struct sockaddr_in){
		.sin_family = AF_INET,
		.sin_port = htons((uint16_t)strtoul(strchr(line, ':') + 1, NULL, 10)),
		.sin_addr.s_addr = htonl(INADDR_LOOPBACK),
	};
	return server;
}

void run_memcached(const struct cell *cell, struct sample *sample)
{
	struct sockaddr_in address;
	pid_t server = start_server(cell, &address);
	struct team *team = team_start(cell, cell->size, client, &address);
	struct sample of_clients;

	sleep_ns(cell->duration_ns);
	team_record_times(team, team_join(team), &of_clients);
	sample->metrics[METRIC_TIME] = of_clients.metrics[METRIC_TIME];
	cell_kill(server);
}
