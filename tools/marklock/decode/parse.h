/* SPDX-License-Identifier: MIT */
/* Mark words as people paste them: a number, eight bytes, or JOL's tables. */
#ifndef DECODE_PARSE_H
#define DECODE_PARSE_H

#include <stdint.h>

/* Call @fn on each word in @text, which is overwritten. Returns the first status that is not OK. */
int parse_each_word(char *text, int (*fn)(uint64_t word, void *arg), void *arg);

#endif /* DECODE_PARSE_H */
