add_executable(criu_redis redis.c)
target_compile_definitions(criu_redis PRIVATE _GNU_SOURCE)
