/* Two mappings: the code, which starts with entry.S, and the scratch area. See protocol.h. */
ENTRY(_start)
PHDRS {
  code PT_LOAD FILEHDR PHDRS FLAGS(5);
  scratch PT_LOAD FLAGS(6);
  stack PT_GNU_STACK FLAGS(6);
}
SECTIONS {
  . = 0x1000;
  .text : { KEEP(*(.entry)) *(.text .text.*) *(.rodata .rodata.*) } :code
  .rela.dyn : { *(.rela.*) }
  ASSERT(SIZEOF(.rela.dyn) == 0, "the loader must need no relocations")
  . = _start + 0x4000; /* kScratchOffset */
  .bss : { KEEP(*(.bss.scratch)) *(.bss .bss.*) } :scratch
  /DISCARD/ : { *(.dynamic .dynsym .dynstr .hash .gnu.hash .interp .note.* .eh_frame* .comment) }
}
