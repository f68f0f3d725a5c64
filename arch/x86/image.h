/* The parts of the running image, as boot/image.ld marks them. The image lies below 4 GiB. */
#pragma once

/* Code, constants and variables, in this order. All four marks are page-aligned. */
extern const char image_start[], image_rodata[], image_data[], image_end[];

/* Among the constants; backtrace.c knows the form. */
extern const char image_symbols[];
