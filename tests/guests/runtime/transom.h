/* Transom's hypercalls, fields and log, written from guest-abi/ as another OS would. */
#pragma once

#include "guest-abi/transom/abi.h"
#include "guest-abi/transom/fields.h"
#include "guest-abi/transom/log.h"
#include "tests/guests/runtime/x86.h"

#define WATCH(page, count)                                                                         \
    ((uintptr_t)(page) | TRANSOM_REQUEST_WATCH | TRANSOM_REQUEST_PAGES(count))
#define UNWATCH(page, count)                                                                       \
    ((uintptr_t)(page) | TRANSOM_REQUEST_UNWATCH | TRANSOM_REQUEST_PAGES(count))

bool transom_has(uint32_t feature);
int64_t transom_call(uint32_t number, uint64_t rbx, uint64_t rcx);

/* These three are for the calling CPU. */
void fields_attach(void);
uint64_t field_read(unsigned field);
void field_write(unsigned field, uint64_t value);

int64_t log_open(const volatile void *ring, uint64_t entries);
int64_t log_update(uint64_t tail, uint64_t command, const volatile void *requests, uint64_t count);
