; Every indirect branch that the compiler makes comes here, with its target in R11. This is a
; retpoline; when mitigations are off, `jmp r11` is written over its first bytes.

section .text

align 32
global __x86_indirect_thunk_r11:function
__x86_indirect_thunk_r11:
    call .set_target
.capture_speculation:
    pause
    lfence
    jmp .capture_speculation
    align 16, int3
.set_target:
    mov [rsp], r11
    ret
    int3
