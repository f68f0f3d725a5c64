add_library(fake_panic STATIC panic.c)
