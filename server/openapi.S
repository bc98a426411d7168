  .section .rodata
  .globl picket_openapi
picket_openapi:
  .incbin PICKET_OPENAPI
  .byte 0

  .section .note.GNU-stack, "", @progbits
