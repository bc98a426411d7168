// The loader's executable, as bytes of the sentry. See LoaderImage().
    .section .rodata
    .globl picket_loader_start, picket_loader_end
picket_loader_start:
    .incbin LOADER_FILE
picket_loader_end:

    .section .note.GNU-stack, "", @progbits
