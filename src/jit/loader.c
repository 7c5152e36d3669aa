/* Our objects refer to nothing outside, and have nothing to write, so loading one is a copy and a
 * few relocations. A general loader would start LLVM, which a hit in the cache otherwise never
 * does. */
#include "jit/loader.h"

#include "base/debugging.h"
#include "codegen/bundle.h"
#include "codegen/debug_files.h"
#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

/* The start of the mapping. */
struct LoadedCode {
    size_t bytes;
};

typedef struct Loader {
    const char *object;
    const Elf64_Shdr *sections;
    size_t section_count;
    size_t *offsets; /* of each section in the mapping; 0 for one that is not loaded */
    char *memory;
} Loader;

/* ---- Relocations ---- */

static void put(char *place, uint64_t value, size_t bytes) {
    memcpy(place, &value, bytes);
}

/* Sets `count` bits of an AArch64 instruction, from bit `first` up. */
static void patch(char *place, uint64_t value, int first, int count) {
    uint32_t instruction, mask = ((UINT32_C(1) << count) - 1) << first;
    memcpy(&instruction, place, sizeof instruction);
    put(place, (instruction & ~mask) | (value << first & mask), sizeof instruction);
}

/* The two architectures' numbers do not overlap. False for a type that LLVM has no cause to use. */
static bool relocate(uint32_t type, char *place, uint64_t target) {
    uint64_t distance = target - (uintptr_t)place, within_page = target & 0xFFF;
    uint64_t pages = (target >> 12) - ((uintptr_t)place >> 12);
    switch (type) {
    case R_X86_64_64:
    case R_AARCH64_ABS64: put(place, target, 8); break;
    case R_X86_64_PC32:
    case R_X86_64_PLT32:
    case R_AARCH64_PREL32: put(place, distance, 4); break;
    case R_AARCH64_CALL26:
    case R_AARCH64_JUMP26: patch(place, distance >> 2, 0, 26); break;
    case R_AARCH64_ADR_PREL_PG_HI21:
        patch(place, pages, 29, 2);
        patch(place, pages >> 2, 5, 19);
        break;
    case R_AARCH64_ADD_ABS_LO12_NC:
    case R_AARCH64_LDST8_ABS_LO12_NC: patch(place, within_page, 10, 12); break;
    case R_AARCH64_LDST16_ABS_LO12_NC: patch(place, within_page >> 1, 10, 12); break;
    case R_AARCH64_LDST32_ABS_LO12_NC: patch(place, within_page >> 2, 10, 12); break;
    case R_AARCH64_LDST64_ABS_LO12_NC: patch(place, within_page >> 3, 10, 12); break;
    case R_AARCH64_LDST128_ABS_LO12_NC: patch(place, within_page >> 4, 10, 12); break;
    default: return false;
    }
    return true;
}

/* ---- Symbols ---- */

/* NULL for one that is not in the mapping. */
static char *address_of(const Loader *loader, const Elf64_Sym *symbol) {
    size_t offset =
        symbol->st_shndx < loader->section_count ? loader->offsets[symbol->st_shndx] : 0;
    return offset ? loader->memory + offset + symbol->st_value : NULL;
}

static const void *contents(const Loader *loader, const Elf64_Shdr *section) {
    return loader->object + section->sh_offset;
}

static const char *name_of(const Loader *loader, const Elf64_Shdr *table, const Elf64_Sym *symbol) {
    return (const char *)contents(loader, &loader->sections[table->sh_link]) + symbol->st_name;
}

/* Gives the name of a symbol that cannot be reached; NULL when all is well. */
static const char *apply_relocations(const Loader *loader, const Elf64_Shdr *table) {
    const Elf64_Shdr *symbol_table = &loader->sections[table->sh_link];
    const Elf64_Sym *symbols = contents(loader, symbol_table);
    const Elf64_Rela *relocations = contents(loader, table);
    char *section = loader->memory + loader->offsets[table->sh_info];
    for (size_t i = 0; i < table->sh_size / sizeof *relocations; i++) {
        const Elf64_Rela *each = &relocations[i];
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(each->r_info)];
        uintptr_t address = (uintptr_t)address_of(loader, symbol);
        if (!address || !relocate(ELF64_R_TYPE(each->r_info), section + each->r_offset,
                                  address + (uint64_t)each->r_addend))
            return name_of(loader, symbol_table, symbol);
    }
    return NULL;
}

static void find_functions(const Loader *loader, const Elf64_Shdr *table,
                           const char *const *symbols, size_t count, KernelFunction **functions) {
    const Elf64_Sym *all = contents(loader, table);
    for (size_t i = table->sh_info; i < table->sh_size / sizeof *all; i++)
        for (size_t j = 0; j < count; j++)
            if (string_equal(name_of(loader, table, &all[i]), symbols[j]))
                functions[j] = (KernelFunction *)address_of(loader, &all[i]);
}

/* ---- Loading ---- */

/* Gives the size of the mapping. */
static size_t lay_out(const Loader *loader) {
    size_t size = sizeof(LoadedCode);
    for (size_t i = 0; i < loader->section_count; i++) {
        const Elf64_Shdr *section = &loader->sections[i];
        if ((section->sh_flags & (SHF_ALLOC | SHF_WRITE)) != SHF_ALLOC) continue;
        size_t alignment = section->sh_addralign ? section->sh_addralign : 1;
        loader->offsets[i] = (size + alignment - 1) & -alignment;
        size = loader->offsets[i] + section->sh_size;
    }
    return size;
}

static noreturn void fail_to_load(Context *context, const char *reason) {
    fail_at(context, MUNTIN_LAUNCH_ERROR, (Span){0},
            "see that this process may make memory executable",
            "the compiled code could not be loaded: %s", reason);
}

static noreturn void fail_to_map(Context *context, LoadedCode *code) {
    char room[128];
    int failure = errno;
    loader_release(code);
    if (failure == ENOMEM) context_require_memory(context, NULL);
    fail_to_load(context, strerror_r(failure, room, sizeof room));
}

/* The library is never closed, so that a profile has one name for each address. */
static void load_as_library(Context *context, const char *folder, Code object,
                            const char *const *symbols, size_t count, KernelFunction **functions) {
    void *library = dlopen(debug_library_path(context, folder, symbols[0], object), RTLD_NOW);
    if (!library) fail_to_load(context, dlerror());
    for (size_t i = 0; i < count; i++) functions[i] = (KernelFunction *)dlsym(library, symbols[i]);
}

LoadedCode *loader_load(Context *context, Code object, const char *const *symbols, size_t count,
                        KernelFunction **functions) {
    const char *folder = debugging_folder();
    if (folder) {
        load_as_library(context, folder, object, symbols, count, functions);
        return NULL;
    }
    const Elf64_Ehdr *header = (const void *)object.bytes;
    Loader loader = {object.bytes, (const void *)(object.bytes + header->e_shoff), header->e_shnum,
                     NEW_ARRAY(context, size_t, header->e_shnum)};
    size_t size = lay_out(&loader);
    LoadedCode *code =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (code == MAP_FAILED) fail_to_map(context, NULL);
    code->bytes = size;
    loader.memory = (char *)code;
    const Elf64_Shdr *end = loader.sections + loader.section_count;
    for (const Elf64_Shdr *each = loader.sections; each < end; each++) {
        size_t offset = loader.offsets[each - loader.sections];
        if (offset) memcpy(loader.memory + offset, contents(&loader, each), each->sh_size);
    }
    for (const Elf64_Shdr *each = loader.sections; each < end; each++) {
        if (each->sh_type == SHT_SYMTAB) find_functions(&loader, each, symbols, count, functions);
        if (each->sh_type != SHT_RELA || !loader.offsets[each->sh_info]) continue;
        const char *stranger = apply_relocations(&loader, each);
        if (!stranger) continue;
        loader_release(code);
        fail_on_stranger(context, stranger);
    }
    __builtin___clear_cache(loader.memory, loader.memory + size);
    if (mprotect(code, size, PROT_READ | PROT_EXEC)) fail_to_map(context, code);
    return code;
}

void loader_release(LoadedCode *code) {
    if (code) munmap(code, code->bytes);
}
