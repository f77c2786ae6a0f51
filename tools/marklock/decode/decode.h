/* SPDX-License-Identifier: MIT */
/* marklock decode */
#ifndef DECODE_DECODE_H
#define DECODE_DECODE_H

/* Parses its own options, and returns the exit status. */
int decode_main(int argc, char **argv);

#endif /* DECODE_DECODE_H */
