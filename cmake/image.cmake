# Freestanding code: the hypervisor, its test image and the test guests.

set(CMAKE_ASM_NASM_OBJECT_FORMAT elf64)
enable_language(ASM_NASM)

# The hypervisor leaves the vector registers to the guests, keeps frame pointers for backtraces,
# and sends every indirect branch through one thunk that it can patch at boot.
set(options -O2 -flto -ffreestanding -nostdlibinc -fpie -fvisibility=hidden -mgeneral-regs-only
    -mno-red-zone -fno-omit-frame-pointer -momit-leaf-frame-pointer -fno-stack-protector
    -fno-asynchronous-unwind-tables -mretpoline-external-thunk -fno-jump-tables)
target_compile_options(hypervisor_options INTERFACE "$<$<COMPILE_LANGUAGE:C>:${options}>")
