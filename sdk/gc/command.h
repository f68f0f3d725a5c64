/* SPDX-License-Identifier: MIT */
/* What transom-gc tells its preload, through the environment. */
#pragma once

/* The name of CMD. The preload removes it, so that CMD's children do not complain too. */
#define COMMAND_VARIABLE "TRANSOM_GC_COMMAND"
#define VERBOSE_VARIABLE "TRANSOM_GC_VERBOSE"
