/* json.h: text that stays text in a JSON report. */
#ifndef TUTTI_BASE_JSON_H
#define TUTTI_BASE_JSON_H

#include <stdio.h>

/* The length of the well-formed UTF-8 sequence of several bytes at `at`, or 0. */
int tutti_utf8_length(const unsigned char *at);

/* Writes `text` as a JSON string, quotes included. Bytes that are not UTF-8 become U+FFFD. */
void tutti_json_string(FILE *out, const char *text);

#endif
