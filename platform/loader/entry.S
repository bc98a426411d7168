// The loader's fixed entry points, at the offsets that protocol.h names.
    .section .entry, "ax"
    .globl _start
    .hidden _start
_start:
    jmp start

    .org 8  // kSyscallOffset
    syscall
    ud2

    .org 16  // kReceiveOffset
    call Receive
    ud2

    .org 32  // kPathOffset
    .asciz "/loader"

// Runs Load(stack), then enters the program with the stack and registers that the kernel gives.
start:
    mov %rsp, %rdi
    call Load
    push %rax
    xor %eax, %eax
    xor %ecx, %ecx
    xor %edx, %edx
    xor %esi, %esi
    xor %edi, %edi
    xor %r8d, %r8d
    xor %r9d, %r9d
    xor %r10d, %r10d
    pop %r11
    jmp *%r11

// long Syscall(number, a, b, c, d, e, f)
    .globl Syscall
    .hidden Syscall
Syscall:
    mov %rdi, %rax
    mov %rsi, %rdi
    mov %rdx, %rsi
    mov %rcx, %rdx
    mov %r8, %r10
    mov %r9, %r8
    mov 8(%rsp), %r9
    syscall
    ret

    .section .note.GNU-stack, "", @progbits
