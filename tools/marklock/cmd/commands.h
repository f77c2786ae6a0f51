/* SPDX-License-Identifier: MIT */
/* The commands that show live locks. Each parses its own options, and returns the exit status. */
#ifndef CMD_COMMANDS_H
#define CMD_COMMANDS_H

int deadlocks_main(int argc, char **argv);
int stats_main(int argc, char **argv);
int top_main(int argc, char **argv);
int who_main(int argc, char **argv);

#endif /* CMD_COMMANDS_H */
