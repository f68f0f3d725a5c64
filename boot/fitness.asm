; Finds out what the CPU lacks, in 32-bit code, because it may be long mode.
; Without long mode it refuses here, on COM1: the configuration's parser cannot run.

LEAF_FEATURES     equ 1
LEAF_EXTENDED     equ 0x80000000
LEAF_EXT_FEATURES equ 0x80000001
IN_ECX            equ 0
IN_EDX            equ 32

COM1              equ 0x3f8
UART_LSR          equ 5
LSR_THRE          equ 0x20
UART_POLLS        equ 1000000

TAG_END           equ 0
TAG_COMMAND_LINE  equ 1
TAG_HEADER_SIZE   equ 8

struc requirement
    .leaf:  resd 1
    .bit:   resb 1                      ; of EDX:ECX
    .for_c: resb 1                      ; whether C code cannot run without it
    .name:  resb 10
endstruc

%macro require 4
%%start:
    dd %2
    db %3, %4, %1
    times requirement_size - ($ - %%start) db 0
%endmacro

section .rodata
requirements:
    require "long mode", LEAF_EXT_FEATURES, IN_EDX + 29, 1
    require "NX",        LEAF_EXT_FEATURES, IN_EDX + 20, 0
    require "TSC",       LEAF_FEATURES,     IN_EDX + 4,  0
    require "MSR",       LEAF_FEATURES,     IN_EDX + 5,  1
    require "PAE",       LEAF_FEATURES,     IN_EDX + 6,  1
    require "MCE",       LEAF_FEATURES,     IN_EDX + 7,  0
    require "APIC",      LEAF_FEATURES,     IN_EDX + 9,  0
    require "PAT",       LEAF_FEATURES,     IN_EDX + 16, 0
    require "FXSR",      LEAF_FEATURES,     IN_EDX + 24, 0
    require "SSE2",      LEAF_FEATURES,     IN_EDX + 26, 0
    require "XSAVE",     LEAF_FEATURES,     IN_ECX + 26, 0
.end:

; Pairs of a register and its value: divisor 1, then 8 bits without parity, no interrupts, DTR, RTS.
uart_setup:   db 3, 0x80, 0, 1, 1, 0, 3, 0x03, 1, 0, 4, 0x03
.end:
prefix:       db "transom: ", 0
global fitness_refusal
fitness_refusal: db "this CPU cannot run Transom: it lacks ", 0
newline:      db 13, 10, 0
option:       db "supervisor="
.end:
exit_event:   db "exit 125", 10
.end:

section .bss
global fitness_lacks
fitness_lacks: resb requirements.end - requirements

section .text
bits 32

; EBX = the Multiboot2 information. Keeps only EBP.
global fitness_check:function
fitness_check:
    push ebp
    push ebx
    push 0                              ; becomes 1 if C code cannot run
    call .here
.here:
    pop ebp
    sub ebp, .here - $$
    lea edi, [ebp + fitness_lacks - $$]
    lea esi, [ebp + requirements - $$]
.next:
    call has_feature
    jc .present
    mov al, [esi + requirement.for_c]
    or [esp], al
    call append_name
.present:
    add esi, requirement_size
    lea eax, [ebp + requirements.end - $$]
    cmp esi, eax
    jb .next
    pop eax
    pop ebx
    test eax, eax
    jnz refuse
    pop ebp
    ret

; Sets CF if the CPU meets the requirement at ESI.
has_feature:
    mov eax, [esi + requirement.leaf]
    and eax, LEAF_EXTENDED
    cpuid
    sub eax, [esi + requirement.leaf]
    cmp eax, 0xffff                     ; a CPU without the range returns anything
    jae .done
    mov eax, [esi + requirement.leaf]
    cpuid
    movzx eax, byte [esi + requirement.bit]
    cmp eax, IN_EDX
    jb .test
    mov ecx, edx
.test:
    bt ecx, eax
.done:
    ret

; Adds the name of the requirement at ESI to the list that ends at EDI.
append_name:
    push esi
    add esi, requirement.name
    cmp byte [ebp + fitness_lacks - $$], 0
    je .copy
    mov ax, ", "
    stosw
.copy:
    movsb
    cmp byte [esi], 0
    jne .copy
    pop esi
    ret

refuse:
    lea esi, [ebp + uart_setup - $$]
    mov ecx, (uart_setup.end - uart_setup) / 2
.set_up:
    movzx edx, byte [esi]
    add edx, COM1
    inc esi
    outsb
    loop .set_up
%macro say 1-*
%rep %0
    lea esi, [ebp + %1 - $$]
    call write_string
%rotate 1
%endrep
%endmacro
    say prefix, fitness_refusal, fitness_lacks, newline

    call find_supervisor
    test edx, edx
    jz .halt
    lea esi, [ebp + exit_event - $$]
    mov ecx, exit_event.end - exit_event
    rep outsb
.halt:
    hlt
    jmp .halt

; Writes the string at ESI, and waits for the transmitter to take its last byte.
write_string:
    mov ecx, UART_POLLS
    mov dx, COM1 + UART_LSR
.poll:
    in al, dx
    test al, LSR_THRE
    loopz .poll
    cmp byte [esi], 0
    je .done
    mov dx, COM1
    outsb
    jmp write_string
.done:
    ret

; Returns in EDX the port that the command line in the information at EBX names, or 0.
find_supervisor:
    xor edx, edx
    mov eax, TAG_HEADER_SIZE
.next_tag:
    lea ebx, [ebx + eax + 7]
    and ebx, ~7
    mov eax, [ebx + 4]
    cmp dword [ebx], TAG_END
    je .none
    cmp dword [ebx], TAG_COMMAND_LINE
    jne .next_tag
    add ebx, TAG_HEADER_SIZE
.search:
    mov esi, ebx
    lea edi, [ebp + option - $$]
    mov ecx, option.end - option
    repe cmpsb
    je parse_number
    inc ebx
    cmp byte [ebx - 1], 0
    jne .search
.none:
    ret

; Adds the decimal or 0x number at ESI to EDX, which is 0.
parse_number:
    mov ecx, 10
    cmp word [esi], "0x"
    jne .digit
    mov ecx, 16
    add esi, 2
.digit:
    movzx eax, byte [esi]
    inc esi
    sub eax, "0"
    cmp eax, 10
    jb .add
    add eax, "0"
    or eax, "a" - "A"
    sub eax, "a"
    cmp eax, 16 - 10
    jae .done
    add eax, 10
.add:
    imul edx, ecx
    add edx, eax
    jmp .digit
.done:
    ret
