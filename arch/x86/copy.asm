; Copying and filling. The compiler emits calls to these after link-time optimization has dropped
; what seemed unused, so they cannot be C.

; From this size on they move whole words, which is fast on a CPU without ERMS too.
WORDS_FROM equ 128

section .text

; void *memmove(void *to, const void *from, size_t size)
global memmove:function
memmove:
    mov rax, rdi
    sub rax, rsi
    cmp rax, rdx
    jae memcpy
    mov rax, rdi
    lea rdi, [rdi + rdx - 1]
    lea rsi, [rsi + rdx - 1]
    mov rcx, rdx
    std
    rep movsb
    cld
    ret

; void *memcpy(void *to, const void *from, size_t size)
global memcpy:function
memcpy:
    mov rax, rdi
    mov rcx, rdx
    cmp rdx, WORDS_FROM
    jb .bytes
    shr rcx, 3
    rep movsq
    mov ecx, edx
    and ecx, 7
.bytes:
    rep movsb
    ret

; void *memset(void *to, int byte, size_t size)
global memset:function
memset:
    mov r8, rdi
    movzx eax, sil
    mov rcx, rdx
    cmp rdx, WORDS_FROM
    jb .bytes
    mov rsi, 0x0101010101010101
    imul rax, rsi
    shr rcx, 3
    rep stosq
    mov ecx, edx
    and ecx, 7
.bytes:
    rep stosb
    mov rax, r8
    ret

; void host_fill(void *to, uint64_t value, size_t size)
global host_fill:function
host_fill:
    mov rax, rsi
    mov rcx, rdx
    shr rcx, 3
    rep stosq
    ret
