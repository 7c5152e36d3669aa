/* Links an AMD code object. Ours refer to nothing outside, and their only relocations lead from
 * each kernel's descriptor to its code, so a general linker, which would double the library's size,
 * has little to do. The sections and segments are those that lld gives such an object.
 *
 * It must not be stripped: HIP refuses one with no .strtab, and the HSA loader looks for kernels in
 * .symtab. Here those two repeat the dynamic tables. */
#include "codegen/device.h"

#include <elf.h>
#include <string.h>

enum { PAGE_BYTES = 4096, RELOCATION_RELATIVE_64 = 5 /* R_AMDGPU_REL64 */ };

/* The output's sections, in order. */
enum {
    NONE,
    NOTE,
    SYMBOLS,
    HASH,
    NAMES,
    DESCRIPTORS,
    TEXT,
    DYNAMIC,
    STATIC_SYMBOLS,
    STATIC_NAMES,
    SECTION_NAMES,
    SECTION_COUNT
};
enum { SEGMENT_COUNT = 6, DYNAMIC_ENTRIES = 6 };

static const struct {
    const char *name;
    uint32_t type, link;
    uint64_t flags, alignment, entry_bytes;
} FORMS[SECTION_COUNT] = {
    [NONE] = {""},
    [NOTE] = {".note", SHT_NOTE, NONE, SHF_ALLOC, 4},
    [SYMBOLS] = {".dynsym", SHT_DYNSYM, NAMES, SHF_ALLOC, 8, sizeof(Elf64_Sym)},
    [HASH] = {".hash", SHT_HASH, SYMBOLS, SHF_ALLOC, 4, sizeof(Elf64_Word)},
    [NAMES] = {".dynstr", SHT_STRTAB, NONE, SHF_ALLOC, 1},
    [DESCRIPTORS] = {".rodata", SHT_PROGBITS, NONE, SHF_ALLOC, 64},
    [TEXT] = {".text", SHT_PROGBITS, NONE, SHF_ALLOC | SHF_EXECINSTR, 256},
    [DYNAMIC] = {".dynamic", SHT_DYNAMIC, NAMES, SHF_ALLOC | SHF_WRITE, 8, sizeof(Elf64_Dyn)},
    [STATIC_SYMBOLS] = {".symtab", SHT_SYMTAB, STATIC_NAMES, 0, 8, sizeof(Elf64_Sym)},
    [STATIC_NAMES] = {".strtab", SHT_STRTAB, NONE, 0, 1},
    [SECTION_NAMES] = {".shstrtab", SHT_STRTAB, NONE, 0, 1},
};

typedef struct Linker {
    Context *context;
    const char *input;
    const Elf64_Ehdr *header;
    const Elf64_Shdr *inputs, *symbol_table;
    const Elf64_Shdr *sources[SECTION_COUNT]; /* the inputs that are copied */
    Elf64_Shdr sections[SECTION_COUNT];
    size_t symbol_count; /* with the null one */
    char *output;
} Linker;

/* ---- The input ---- */

static const void *contents(const Linker *linker, const Elf64_Shdr *section) {
    return linker->input + section->sh_offset;
}

static const Elf64_Shdr *input_named(const Linker *linker, const char *name) {
    const char *names = contents(linker, &linker->inputs[linker->header->e_shstrndx]);
    for (size_t i = 0; i < linker->header->e_shnum; i++)
        if (string_equal(names + linker->inputs[i].sh_name, name)) return &linker->inputs[i];
    fail_internal(linker->context, "a code object has no section %s", name);
}

static int output_of(const Linker *linker, size_t input) {
    for (int i = 0; i < SECTION_COUNT; i++)
        if (input < linker->header->e_shnum && linker->sources[i] == &linker->inputs[input])
            return i;
    fail_internal(linker->context, "a code object refers to its section %zu", input);
}

/* Global symbols follow the local ones. */
static void read_input(Linker *linker) {
    linker->header = (const void *)linker->input;
    linker->inputs = (const void *)(linker->input + linker->header->e_shoff);
    linker->symbol_table = input_named(linker, ".symtab");
    linker->symbol_count =
        1 + linker->symbol_table->sh_size / sizeof(Elf64_Sym) - linker->symbol_table->sh_info;
    linker->sources[NOTE] = input_named(linker, FORMS[NOTE].name);
    linker->sources[DESCRIPTORS] = input_named(linker, FORMS[DESCRIPTORS].name);
    linker->sources[TEXT] = input_named(linker, FORMS[TEXT].name);
    linker->sources[NAMES] = linker->sources[STATIC_NAMES] =
        &linker->inputs[linker->symbol_table->sh_link];
}

/* ---- Layout ---- */

static uint64_t size_of(const Linker *linker, int section, const Text *names) {
    switch (section) {
    case SYMBOLS:
    case STATIC_SYMBOLS: return linker->symbol_count * sizeof(Elf64_Sym);
    case HASH: return (3 + linker->symbol_count) * sizeof(Elf64_Word);
    case DYNAMIC: return DYNAMIC_ENTRIES * sizeof(Elf64_Dyn);
    case SECTION_NAMES: return names->length;
    default: return linker->sources[section]->sh_size;
    }
}

static uint64_t rounded_up(uint64_t value, uint64_t alignment) {
    return (value + alignment - 1) & -alignment;
}

/* Each segment lies a page further on in memory than the one before. Gives the end of them all. */
static uint64_t lay_out(Linker *linker, Text *names) {
    uint64_t offset = sizeof(Elf64_Ehdr) + SEGMENT_COUNT * sizeof(Elf64_Phdr), shift = 0;
    text_append_bytes(names, "", 1);
    for (int i = NOTE; i < SECTION_COUNT; i++) {
        Elf64_Word name = (Elf64_Word)names->length;
        text_append_bytes(names, FORMS[i].name, strlen(FORMS[i].name) + 1);
        offset = rounded_up(offset, FORMS[i].alignment);
        if (i == TEXT || i == DYNAMIC) shift += PAGE_BYTES;
        linker->sections[i] =
            (Elf64_Shdr){.sh_name = name,
                         .sh_type = FORMS[i].type,
                         .sh_flags = FORMS[i].flags,
                         .sh_addr = FORMS[i].flags ? offset + shift : 0,
                         .sh_offset = offset,
                         .sh_size = size_of(linker, i, names),
                         .sh_link = FORMS[i].link,
                         .sh_info = i == SYMBOLS || i == STATIC_SYMBOLS, /* the first global one */
                         .sh_addralign = FORMS[i].alignment,
                         .sh_entsize = FORMS[i].entry_bytes};
        offset += linker->sections[i].sh_size;
    }
    return rounded_up(offset, _Alignof(Elf64_Shdr));
}

static void *place_of(const Linker *linker, int section) {
    return linker->output + linker->sections[section].sh_offset;
}

static uint64_t address_of(const Linker *linker, const Elf64_Sym *symbol) {
    return linker->sections[output_of(linker, symbol->st_shndx)].sh_addr + symbol->st_value;
}

/* ---- The output ---- */

/* The hash table has one bucket, whose chain holds every symbol. */
static void write_symbols(const Linker *linker) {
    const Elf64_Sym *inputs = contents(linker, linker->symbol_table);
    Elf64_Sym *symbols = place_of(linker, SYMBOLS);
    Elf64_Word *hash = place_of(linker, HASH), *chain = hash + 3;
    hash[0] = 1;
    hash[1] = (Elf64_Word)linker->symbol_count;
    hash[2] = (Elf64_Word)linker->symbol_count - 1;
    for (Elf64_Word i = 1; i < linker->symbol_count; i++) {
        const Elf64_Sym *symbol = &inputs[linker->symbol_table->sh_info + i - 1];
        symbols[i] = *symbol;
        symbols[i].st_value = address_of(linker, symbol);
        symbols[i].st_shndx = (Elf64_Section)output_of(linker, symbol->st_shndx);
        chain[i] = i - 1;
    }
    memcpy(place_of(linker, STATIC_SYMBOLS), symbols, linker->sections[SYMBOLS].sh_size);
}

static void relocate(const Linker *linker, const Elf64_Shdr *table) {
    const Elf64_Sym *symbols = contents(linker, linker->symbol_table);
    const Elf64_Rela *relocations = contents(linker, table);
    const Elf64_Shdr *section = &linker->sections[output_of(linker, table->sh_info)];
    for (size_t i = 0; i < table->sh_size / sizeof *relocations; i++) {
        Elf64_Rela relocation = relocations[i];
        if (ELF64_R_TYPE(relocation.r_info) != RELOCATION_RELATIVE_64)
            fail_internal(linker->context, "a code object has a relocation of type %u",
                          (unsigned)ELF64_R_TYPE(relocation.r_info));
        uint64_t distance = address_of(linker, &symbols[ELF64_R_SYM(relocation.r_info)]) +
                            relocation.r_addend - (section->sh_addr + relocation.r_offset);
        memcpy(linker->output + section->sh_offset + relocation.r_offset, &distance,
               sizeof distance);
    }
}

static void write_dynamic(const Linker *linker) {
    const Elf64_Shdr *sections = linker->sections;
    Elf64_Dyn entries[DYNAMIC_ENTRIES] = {
        {DT_SYMTAB, {sections[SYMBOLS].sh_addr}}, {DT_SYMENT, {sizeof(Elf64_Sym)}},
        {DT_STRTAB, {sections[NAMES].sh_addr}},   {DT_STRSZ, {sections[NAMES].sh_size}},
        {DT_HASH, {sections[HASH].sh_addr}},      {DT_NULL}};
    memcpy(place_of(linker, DYNAMIC), entries, sizeof entries);
}

static Elf64_Phdr segment_of(const Elf64_Shdr *section, uint32_t type, uint32_t flags) {
    return (Elf64_Phdr){type,
                        flags,
                        section->sh_offset,
                        section->sh_addr,
                        section->sh_addr,
                        section->sh_size,
                        section->sh_size,
                        type == PT_LOAD ? PAGE_BYTES : section->sh_addralign};
}

static void write_headers(const Linker *linker, uint64_t section_table) {
    const Elf64_Shdr *sections = linker->sections;
    Elf64_Ehdr header = *linker->header;
    header.e_type = ET_DYN;
    header.e_phoff = sizeof header;
    header.e_phentsize = sizeof(Elf64_Phdr);
    header.e_phnum = SEGMENT_COUNT;
    header.e_shoff = section_table;
    header.e_shnum = SECTION_COUNT;
    header.e_shstrndx = SECTION_NAMES;
    Elf64_Shdr table = {.sh_addr = sizeof header,
                        .sh_offset = sizeof header,
                        .sh_size = SEGMENT_COUNT * sizeof(Elf64_Phdr),
                        .sh_addralign = _Alignof(Elf64_Phdr)};
    Elf64_Shdr constant = {.sh_size =
                               sections[DESCRIPTORS].sh_offset + sections[DESCRIPTORS].sh_size};
    Elf64_Phdr segments[SEGMENT_COUNT] = {segment_of(&table, PT_PHDR, PF_R),
                                          segment_of(&constant, PT_LOAD, PF_R),
                                          segment_of(&sections[TEXT], PT_LOAD, PF_R | PF_X),
                                          segment_of(&sections[DYNAMIC], PT_LOAD, PF_R | PF_W),
                                          segment_of(&sections[DYNAMIC], PT_DYNAMIC, PF_R | PF_W),
                                          segment_of(&sections[NOTE], PT_NOTE, PF_R)};
    memcpy(linker->output, &header, sizeof header);
    memcpy(linker->output + header.e_phoff, segments, sizeof segments);
    memcpy(linker->output + section_table, sections, sizeof linker->sections);
}

Code link_code_object(Context *context, Code object) {
    Linker linker = {context, object.bytes};
    Text names = {.context = context};
    read_input(&linker);
    uint64_t section_table = lay_out(&linker, &names),
             size = section_table + sizeof linker.sections;
    linker.output = NEW_ARRAY(context, char, size + 1);
    for (int i = 0; i < SECTION_COUNT; i++)
        if (linker.sources[i])
            memcpy(place_of(&linker, i), contents(&linker, linker.sources[i]),
                   linker.sections[i].sh_size);
    memcpy(place_of(&linker, SECTION_NAMES), names.bytes, names.length);
    write_symbols(&linker);
    for (size_t i = 0; i < linker.header->e_shnum; i++)
        if (linker.inputs[i].sh_type == SHT_RELA) relocate(&linker, &linker.inputs[i]);
    write_dynamic(&linker);
    write_headers(&linker, section_table);
    return (Code){linker.output, size};
}
