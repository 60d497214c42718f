/* numbers.h: reading numbers, and drawing them. */
#ifndef TESTS_COLL_NUMBERS_H
#define TESTS_COLL_NUMBERS_H

/* Anything but a decimal int of at least `least` is fatal, with a message that names `source`. */
int number_parse(const char *text, int least, const char *source);

/* Returns one of 0 to below - 1, and advances `state`, which starts as a seed. */
int number_draw(unsigned *state, int below);

#endif
