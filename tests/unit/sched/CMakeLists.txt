transom_unit_test(sched_policy SOURCES policy.c LIBRARIES hv_sched)
transom_unit_test(sched_timer SOURCES timer.c LIBRARIES hv_sched fake_host)
transom_unit_test(sched_turns SOURCES sched.c LIBRARIES hv_sched fake_host)
transom_unit_test(sched_threads SOURCES threads.c LIBRARIES hv_sched pthread)
