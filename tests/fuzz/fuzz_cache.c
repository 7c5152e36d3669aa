/* The disk cache. An entry that passes its checksum is trusted as code, so the input is not an
 * entry but damage to do to real ones. After any, the function must give the right result. */
#include "fuzz.h"

#include "../c/temporary_cache.h"
#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_FILES = 8, MOST_BYTES = 16 << 10 };

static const char PROGRAM[] = "import muntin as mt\n"
                              "@mt.kernel\n"
                              "def k(x):\n"
                              "    x[mt.block_idx.x] *= 3\n"
                              "@mt.jit\n"
                              "def f(x):\n"
                              "    k(x).launch(grid=x.shape[0])\n";

typedef struct File {
    char name[256];
    uint8_t bytes[MOST_BYTES];
    size_t length;
} File;

static File originals[MOST_FILES];
static size_t file_count;
static int folder;

static void compile_and_run(void) {
    float x[] = {1, 2};
    DLTensor view = {x, {kDLCPU, 0}, 1, muntin_dtype_to_dlpack(MUNTIN_F32), (int64_t[]){2}};
    muntin_function *f;
    muntin_error error;
    muntin_status status = muntin_function_parse("f.py", PROGRAM, strlen(PROGRAM), "f", &f, &error);
    if (!status)
        status = muntin_call(f, &(muntin_value){MUNTIN_TENSOR, .tensor.view = &view}, 1, NULL, NULL,
                             &error);
    insist(!status, "%s", error.text);
    insist(x[0] == 3 && x[1] == 6, "the result is wrong");
    muntin_function_release(f);
}

static int is_file(const struct dirent *entry) {
    return entry->d_name[0] != '.';
}

/* The entries and the ledger, as one compilation leaves them. */
static void take_originals(void) {
    const char *path = temporary_cache_begin();
    atexit(temporary_cache_end);
    compile_and_run();
    folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct dirent **entries;
    file_count = (size_t)scandir(path, &entries, is_file, alphasort);
    insist(file_count >= 2 && file_count <= MOST_FILES, "the cache has %zu files", file_count);
    for (size_t i = 0; i < file_count; i++) {
        File *file = &originals[i];
        memcpy(file->name, entries[i]->d_name, strlen(entries[i]->d_name));
        int descriptor = openat(folder, file->name, O_RDONLY | O_CLOEXEC);
        file->length = (size_t)read(descriptor, file->bytes, MOST_BYTES);
        insist(file->length < MOST_BYTES, "an entry would be cut, and never be whole");
        close(descriptor);
        free(entries[i]);
    }
    free((void *)entries);
}

/* Each is five bytes: a kind, a file, a place of two bytes, and a value. */
typedef enum Damage { SET_BYTE, RESIZE, SPLICE, REMOVE, DAMAGE_COUNT } Damage;
enum { DAMAGE_BYTES = 5 };

static void damage(File *files, const uint8_t *bytes) {
    File *file = &files[bytes[1] % file_count];
    const File *other = &originals[bytes[4] % file_count];
    size_t place = (size_t)(bytes[2] | bytes[3] << 8) % MOST_BYTES;
    switch ((Damage)(bytes[0] % DAMAGE_COUNT)) {
    case SET_BYTE: file->bytes[place % (file->length + 1)] = bytes[4]; break;
    case RESIZE: file->length = place; break;
    case SPLICE:
        memcpy(file->bytes + place, other->bytes + place, MOST_BYTES - place);
        file->length = other->length;
        break;
    default: file->name[0] = '\0'; break;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    static File files[MOST_FILES];
    if (!file_count) take_originals();
    memcpy(files, originals, file_count * sizeof *files);
    for (size_t i = 0; i + DAMAGE_BYTES <= count; i += DAMAGE_BYTES) damage(files, bytes + i);
    for (size_t i = 0; i < file_count; i++) {
        unlinkat(folder, originals[i].name, 0);
        if (!files[i].name[0]) continue;
        int descriptor = openat(folder, files[i].name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        insist(write(descriptor, files[i].bytes, files[i].length) >= 0, "cannot write the cache");
        close(descriptor);
    }
    compile_and_run(); /* on the damage */
    compile_and_run(); /* on what that left */
    return 0;
}
