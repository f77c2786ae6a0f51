/* SPDX-License-Identifier: MIT */
/* The commands on live locks. Each parses its own options, and returns the exit status. */
#ifndef CMD_COMMANDS_H
#define CMD_COMMANDS_H

int deadlocks_main(int argc, char **argv);
int hold_main(int argc, char **argv);
int reset_main(int argc, char **argv);
int stats_main(int argc, char **argv);
int top_main(int argc, char **argv);
int who_main(int argc, char **argv);

#endif /* CMD_COMMANDS_H */
