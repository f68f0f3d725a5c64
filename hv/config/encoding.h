/* Undoes what editors and web pages do to plain text. */
#pragma once

#include "hv/lib/base.h"

/* Rewrites `text` in place as UTF-8 without byte order marks, with "\n" at the ends of lines and
 * with plain spaces for non-breaking ones. Returns NULL, or why the text cannot be read. */
const char *encoding_normalize(char *text, size_t *size);

/* Puts '?' for each byte that a terminal might act on: control characters and broken UTF-8. */
void encoding_make_printable(char *text);
