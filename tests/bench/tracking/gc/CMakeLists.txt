# The program of the tracking benchmark's part `gc`, and its baseline.

add_executable(gc_trees trees.c)
add_executable(gc_trees_baseline trees.c oracle.c)
target_link_libraries(gc_trees PRIVATE gc)
target_link_libraries(gc_trees_baseline PRIVATE gc)
