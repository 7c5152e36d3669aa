/* What `ld -r` does, for objects that refer to nothing outside themselves: sections of one name are
 * laid end to end, and relocations are carried along for the program's own linker to apply. */
#include "codegen/bundle.h"

#include "base/map.h"
#include <elf.h>
#include <string.h>
#include <xxhash.h>

enum { DATA_ALIGNMENT = 16 };

typedef struct Section {
    const char *name;
    Elf64_Shdr header;
    Text bytes;
    LIST(Elf64_Rela) relocations;
    uint32_t index, symbol;
} Section;

typedef struct Bundle {
    Context *context;
    LIST(Section *) sections; /* the first has the index 1 */
    LIST(Elf64_Sym) symbols;
    Text names; /* of symbols and of sections */
} Bundle;

/* Where something of an input's has gone. */
typedef struct Place {
    Section *section; /* NULL if it was left behind */
    uint64_t offset;
} Place;

static Elf64_Word add_name(Bundle *bundle, const char *name) {
    size_t offset = bundle->names.length;
    text_append_bytes(&bundle->names, name, strlen(name) + 1);
    return (Elf64_Word)offset;
}

static uint32_t add_symbol(Bundle *bundle, const char *name, uint8_t info, Place place,
                           uint64_t size) {
    APPEND(bundle->context, bundle->symbols,
           (Elf64_Sym){*name ? add_name(bundle, name) : 0, info, STV_DEFAULT,
                       (Elf64_Section)place.section->index, place.offset, size});
    return (uint32_t)bundle->symbols.count - 1;
}

/* `form` gives a new one its type, flags and size of entries. */
static Section *section_named(Bundle *bundle, const char *name, Elf64_Shdr form) {
    for (size_t i = 0; i < bundle->sections.count; i++)
        if (string_equal(bundle->sections.items[i]->name, name)) return bundle->sections.items[i];
    Section *section = NEW(bundle->context, Section);
    APPEND(bundle->context, bundle->sections, section);
    *section = (Section){name, form, {bundle->context}, .index = (uint32_t)bundle->sections.count};
    section->symbol = add_symbol(bundle, "", STT_SECTION, (Place){section}, 0);
    return section;
}

static uint64_t append_aligned(Text *text, const void *bytes, size_t length, uint64_t alignment) {
    while (alignment && text->length % alignment) text_append_bytes(text, "", 1);
    text_append_bytes(text, bytes, length);
    return text->length - length;
}

static Place add_bytes(Bundle *bundle, const char *name, Elf64_Shdr form, const void *bytes) {
    Section *section = section_named(bundle, name, form);
    if (section->header.sh_addralign < form.sh_addralign)
        section->header.sh_addralign = form.sh_addralign;
    return (Place){section,
                   append_aligned(&section->bytes, bytes, form.sh_size, form.sh_addralign)};
}

/* ---- Parts ---- */

void fail_on_stranger(Context *context, const char *symbol) {
    fail_at(context, MUNTIN_COMPILE_ERROR, (Span){0},
            "let inline assembly use only its operands, its own labels and constant data",
            "the compiled code refers to '%s', which is not a part of it", symbol);
}

typedef struct Input {
    const char *bytes;
    const Elf64_Shdr *sections;
    size_t count; /* of sections */
    const Elf64_Sym *symbols;
    Place *places;     /* of each section */
    uint32_t *numbers; /* of each symbol, in the bundle */
} Input;

/* Gives the number of the one global symbol, which like the rest becomes local. */
static uint32_t take_symbols(Bundle *bundle, Input *input, const Elf64_Shdr *table,
                             const char *name) {
    const char *names = input->bytes + input->sections[table->sh_link].sh_offset;
    size_t count = table->sh_size / sizeof(Elf64_Sym);
    input->symbols = (const void *)(input->bytes + table->sh_offset);
    input->numbers = NEW_ARRAY(bundle->context, uint32_t, count);
    for (size_t i = 1; i < count; i++) {
        const Elf64_Sym *symbol = &input->symbols[i];
        uint8_t type = ELF64_ST_TYPE(symbol->st_info);
        if (type == STT_FILE) continue;
        Place place =
            symbol->st_shndx < input->count ? input->places[symbol->st_shndx] : (Place){0};
        if (!place.section) fail_on_stranger(bundle->context, names + symbol->st_name);
        place.offset += symbol->st_value;
        input->numbers[i] =
            type == STT_SECTION
                ? place.section->symbol
                : add_symbol(bundle, i < table->sh_info ? names + symbol->st_name : name, type,
                             place, symbol->st_size);
    }
    return input->numbers[table->sh_info];
}

static void take_relocations(Bundle *bundle, const Input *input, const Elf64_Shdr *table) {
    const Elf64_Rela *relocations = (const void *)(input->bytes + table->sh_offset);
    Place place = input->places[table->sh_info];
    for (size_t i = 0; i < table->sh_size / sizeof *relocations; i++) {
        Elf64_Rela moved = relocations[i];
        size_t number = ELF64_R_SYM(moved.r_info);
        const Elf64_Sym *symbol = &input->symbols[number];
        if (ELF64_ST_TYPE(symbol->st_info) == STT_SECTION)
            moved.r_addend += (int64_t)input->places[symbol->st_shndx].offset;
        moved.r_offset += place.offset;
        moved.r_info = ELF64_R_INFO(input->numbers[number], ELF64_R_TYPE(moved.r_info));
        APPEND(bundle->context, place.section->relocations, moved);
    }
}

static uint32_t add_object(Bundle *bundle, const BundlePart *part) {
    const Elf64_Ehdr *header = (const void *)part->code.bytes;
    Input input = {part->code.bytes, (const void *)(part->code.bytes + header->e_shoff),
                   header->e_shnum, .places = NEW_ARRAY(bundle->context, Place, header->e_shnum)};
    const char *names = input.bytes + input.sections[header->e_shstrndx].sh_offset;
    const Elf64_Shdr *symbol_table = input.sections;
    for (size_t i = 1; i < header->e_shnum; i++) {
        const Elf64_Shdr *section = &input.sections[i];
        if (section->sh_type == SHT_SYMTAB) symbol_table = section;
        bool has_contents = section->sh_type == SHT_PROGBITS || section->sh_flags & SHF_ALLOC;
        if (has_contents && !(section->sh_flags & SHF_WRITE))
            input.places[i] = add_bytes(bundle, names + section->sh_name, *section,
                                        input.bytes + section->sh_offset);
    }
    uint32_t function = take_symbols(bundle, &input, symbol_table, part->name);
    for (size_t i = 1; i < header->e_shnum; i++)
        if (input.sections[i].sh_type == SHT_RELA &&
            input.places[input.sections[i].sh_info].section)
            take_relocations(bundle, &input, &input.sections[i]);
    return function;
}

static uint32_t add_data(Bundle *bundle, const BundlePart *part) {
    Elf64_Shdr form = {.sh_type = SHT_PROGBITS,
                       .sh_flags = SHF_ALLOC,
                       .sh_size = part->code.length + 1,
                       .sh_addralign = DATA_ALIGNMENT};
    return add_symbol(bundle, part->name, STT_OBJECT,
                      add_bytes(bundle, ".rodata", form, part->code.bytes), form.sh_size);
}

static uint32_t add_part(Bundle *bundle, const BundlePart *part, Map *added) {
    typedef struct Added {
        Code code;
        uint32_t symbol;
    } Added;
    Code code = part->code;
    uintptr_t key = XXH3_64bits(code.bytes, code.length) | 1;
    const Added *same = map_get(added, key);
    if (same && same->code.length == code.length &&
        !memcmp(same->code.bytes, code.bytes, code.length))
        return same->symbol;
    Added own = {code, part->is_object ? add_object(bundle, part) : add_data(bundle, part)};
    map_set(bundle->context, added, key, context_copy(bundle->context, &own, 1, sizeof own));
    return own.symbol;
}

/* ---- The file ---- */

typedef struct File {
    Text bytes;
    LIST(Elf64_Shdr) headers;
} File;

/* The header has all but its name and its offset. */
static void write_section(File *file, Elf64_Word name, Elf64_Shdr header, const void *bytes) {
    header.sh_name = name;
    header.sh_offset = append_aligned(&file->bytes, bytes, header.sh_size, header.sh_addralign);
    APPEND(file->bytes.context, file->headers, header);
}

static Elf64_Shdr table_header(Elf64_Word type, size_t count, size_t size, size_t link,
                               size_t info) {
    return (Elf64_Shdr){.sh_type = type,
                        .sh_size = count * size,
                        .sh_link = (Elf64_Word)link,
                        .sh_info = (Elf64_Word)info,
                        .sh_addralign = sizeof(uint64_t),
                        .sh_entsize = size};
}

/* The sections are the bundle's, the symbols, the relocations, and last the names. */
static void write_sections(Bundle *bundle, File *file) {
    size_t count = bundle->sections.count, symbols = count + 1, names = symbols + 1;
    APPEND(bundle->context, file->headers, (Elf64_Shdr){0});
    for (size_t i = 0; i < count; i++) {
        Section *section = bundle->sections.items[i];
        section->header.sh_size = section->bytes.length;
        write_section(file, add_name(bundle, section->name), section->header, section->bytes.bytes);
        names += section->relocations.count > 0;
    }
    write_section(file, add_name(bundle, ".symtab"),
                  table_header(SHT_SYMTAB, bundle->symbols.count, sizeof(Elf64_Sym), names,
                               bundle->symbols.count - BUNDLE_SYMBOLS),
                  bundle->symbols.items);
    for (size_t i = 0; i < count; i++) {
        const Section *section = bundle->sections.items[i];
        if (!section->relocations.count) continue;
        write_section(file,
                      add_name(bundle, string_format(bundle->context, ".rela%s", section->name)),
                      table_header(SHT_RELA, section->relocations.count, sizeof(Elf64_Rela),
                                   symbols, section->index),
                      section->relocations.items);
    }
    Elf64_Word own_name = add_name(bundle, ".strtab");
    Elf64_Shdr header = {.sh_type = SHT_STRTAB, .sh_size = bundle->names.length, .sh_addralign = 1};
    write_section(file, own_name, header, bundle->names.bytes);
}

static Code write_file(Bundle *bundle, Elf64_Half machine) {
    Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_REL,
        .e_machine = machine,
        .e_version = EV_CURRENT,
        .e_ehsize = sizeof header,
        .e_shentsize = sizeof(Elf64_Shdr)};
    File file = {{bundle->context}};
    text_append_bytes(&file.bytes, (const char *)&header, sizeof header);
    write_sections(bundle, &file);
    header.e_shnum = (Elf64_Half)file.headers.count;
    header.e_shstrndx = header.e_shnum - 1;
    header.e_shoff = append_aligned(&file.bytes, file.headers.items,
                                    file.headers.count * sizeof(Elf64_Shdr), _Alignof(Elf64_Shdr));
    memcpy(file.bytes.bytes, &header, sizeof header);
    return (Code){file.bytes.bytes, file.bytes.length};
}

Code bundle_parts(Context *context, Architecture architecture,
                  const char *const symbols[BUNDLE_SYMBOLS], const BundlePart *parts,
                  size_t count) {
    bool is_x86 = architecture == ARCHITECTURE_X86_64;
    Bundle bundle = {context, .names = {context}};
    add_name(&bundle, "");
    APPEND(context, bundle.symbols, (Elf64_Sym){0});
    /* Without this, the linker makes the program's stack executable. */
    section_named(&bundle, ".note.GNU-stack", (Elf64_Shdr){.sh_type = SHT_PROGBITS});
    Elf64_Shdr form = {.sh_type = SHT_PROGBITS,
                       .sh_flags = SHF_ALLOC | SHF_WRITE,
                       .sh_size = (1 + count) * sizeof(uint64_t),
                       .sh_addralign = sizeof(uint64_t)};
    Place table = add_bytes(&bundle, ".data", form, NEW_ARRAY(context, char, form.sh_size));
    Map added = {0};
    for (size_t i = 0; i < count; i++) {
        uint64_t info = ELF64_R_INFO(add_part(&bundle, &parts[i], &added),
                                     is_x86 ? R_X86_64_64 : R_AARCH64_ABS64);
        APPEND(context, table.section->relocations, (Elf64_Rela){(1 + i) * sizeof(uint64_t), info});
    }
    for (size_t i = 0; i < BUNDLE_SYMBOLS; i++)
        add_symbol(&bundle, symbols[i], ELF64_ST_INFO(STB_GLOBAL, STT_OBJECT), table, form.sh_size);
    return write_file(&bundle, is_x86 ? EM_X86_64 : EM_AARCH64);
}
