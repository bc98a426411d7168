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
    .asciz "./loader"

    .org 48  // kFaultOffset
    mov $-1, %rax
    ret

// The only code that may fault on a program's pointer. The tracer then goes on at kFaultOffset.
    .org 64  // kCopyOffset
// long CopyTextIn(into, from, room)
    .globl CopyTextIn
    .hidden CopyTextIn
CopyTextIn:
    xor %eax, %eax
1:  movzbl (%rsi, %rax), %ecx
    mov %cl, (%rdi, %rax)
    test %cl, %cl
    jz 2f
    inc %rax
    cmp %rdx, %rax
    jb 1b
2:  ret

// long CopyOut(into, from, size)
    .globl CopyOut
    .hidden CopyOut
CopyOut:
    mov %rdx, %rcx
    rep movsb
    xor %eax, %eax
    ret
    .org 128  // kCopyEndOffset

// What the compiler calls for a copy of unknown size.
    .globl memcpy
    .hidden memcpy
memcpy:
    mov %rdi, %rax
    mov %rdx, %rcx
    rep movsb
    ret

// What Clang calls to clear a structure.
    .globl memset
    .hidden memset
memset:
    mov %rdi, %r8
    mov %esi, %eax
    mov %rdx, %rcx
    rep stosb
    mov %r8, %rax
    ret

// A patched site jumps to its stub. Only %rcx and %r11 are free there, as `syscall` destroys them.
    .balign 8
    .globl kLaneStubs
    .hidden kLaneStubs
kLaneStubs:
    .set index, 0
    .rept 96  // kStubs
    mov $index, %cl
    jmp lane
    .balign 8
    .set index, index + 1
    .endr

// Builds a Frame beneath the red zone, and runs EnterLane(frame, index).
lane:
    lea -128(%rsp), %rsp
    push %rbp
    mov %rsp, %rbp
    push %r9
    push %r8
    push %r10
    push %rdx
    push %rsi
    push %rdi
    push %rax
    mov %rsp, %rdi
    movzbl %cl, %esi
    and $-16, %rsp
    call EnterLane
    mov %rax, %rcx
    lea -56(%rbp), %rsp
    pop %rax
    pop %rdi
    pop %rsi
    pop %rdx
    pop %r10
    pop %r8
    pop %r9
    pop %rbp
    lea 128(%rsp), %rsp
    jmp *%rcx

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
