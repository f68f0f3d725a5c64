transom_library(hv_sched policy.c sched.c timer.c)
