/* A stress test of libgc's incremental mode, in three parts. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define GC_THREADS
#include <gc/gc_mark.h>

#define MUTATORS 3

/* main.c: prints the line and ends the process, also with the world stopped. */
_Noreturn void give_up(const char *line);

/* mutator.c: each mutator owns old objects, and knows apart from the heap what they must hold. */
void mutators_create(uint64_t seed);
void mutator_step(unsigned index);
void mutator_run(unsigned index, unsigned rounds);
void mutators_check_marks(void); /* with the world stopped, after a marking */

/* tamper.c: stands between the adapter and libtransom. */
enum tampering {
    TAMPER_NOT,
    TAMPER_WITHHOLD,
    TAMPER_FAIL
};

void tamper(enum tampering how);
extern unsigned tracker_reports; /* the collections that libtransom itself has answered well */
