#include "codegen/llvm.h"

#include "base/interrupt.h"
#include <llvm-c/Core.h>
#include <llvm-c/Support.h>
#include <llvm/Config/llvm-config.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

/* Passes that would only find again what lower has done, or look for what it never makes. They are
 * two fifths of the code generator's time. LLVM takes these for the whole process, which is one
 * reason to link it privately. */
static const char *const OPTIONS[] = {
    "muntin",
    "-disable-lsr",
    "-disable-machine-licm",
    "-disable-postra-machine-licm",
    "-disable-machine-cse",
    "-disable-constant-hoisting",
    "-disable-mergeicmps",
    "-disable-partial-libcall-inlining",
    "-cgpp-huge-func=100", /* else it starts over at each change, in quadratic time */
    "-grow-region-complexity-budget=2000", /* the same, over thousands of branches */
    "-dag-maps-huge-region=200",           /* and over thousands of accesses */
    "-x86-tile-ra=false",
    "-nvptx-short-ptr", /* 32-bit addresses in shared memory */
#if LLVM_VERSION_MAJOR >= 22
    /* Or sums move to the accumulator registers and back in every turn of a loop. */
    "-amdgpu-mfma-vgpr-form",
#endif
};

/* LLVM has locks of its own, which a child would inherit held. So a fork waits for all users. */
static pthread_rwlock_t users = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

static void before_fork(void) {
    pthread_rwlock_wrlock(&users);
}

static void after_fork_in_parent(void) {
    pthread_rwlock_unlock(&users);
}

static void after_fork_in_child(void) {
    users = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
}

/* At load, since a fork may come while the first user is setting LLVM up. */
__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

#define INITIALISE(name)                                                                           \
    (LLVMInitialize##name##TargetInfo(), LLVMInitialize##name##Target(),                           \
     LLVMInitialize##name##TargetMC(), LLVMInitialize##name##AsmPrinter())

static void set_up(void) {
    INITIALISE(X86);
    INITIALISE(AArch64);
    INITIALISE(NVPTX);
    INITIALISE(AMDGPU);
    /* For mt.unsafe.assembly. PTX stays text. */
    LLVMInitializeX86AsmParser();
    LLVMInitializeAArch64AsmParser();
    LLVMInitializeAMDGPUAsmParser();
    LLVMParseCommandLineOptions(COUNT_OF(OPTIONS), OPTIONS, "");
}

void llvm_enter(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    interrupt_defer(true);
    pthread_rwlock_rdlock(&users);
    pthread_once(&once, set_up);
}

void llvm_leave(void) {
    pthread_rwlock_unlock(&users);
    interrupt_defer(false);
}

/* The figures are above the most that any target has been seen to take. */
void llvm_require_room(Context *context, size_t values) {
    size_t bytes = (16 << 20) + values * (8 << 10);
    void *room = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    munmap(context_require_memory(context, room == MAP_FAILED ? NULL : room), bytes);
}

void llvm_await_users(void) {
    pthread_rwlock_wrlock(&users);
    pthread_rwlock_unlock(&users);
}

static Generator *create_generator(const Target *target, bool optimises) {
    static const struct {
        const char *name, *triple;
    } NAMES[] = {[ARCHITECTURE_X86_64] = {"x86-64", "x86_64-unknown-linux-gnu"},
                 [ARCHITECTURE_AARCH64] = {"aarch64", "aarch64-unknown-linux-gnu"},
                 [ARCHITECTURE_NVIDIA] = {"nvptx64", "nvptx64-nvidia-cuda"},
                 [ARCHITECTURE_AMD] = {"amdgcn", "amdgcn-amd-amdhsa"}};
    Architecture architecture = target->architecture;
    LLVMTargetMachineRef machine = LLVMCreateTargetMachine(
        LLVMGetTargetFromName(NAMES[architecture].name), NAMES[architecture].triple,
        target->processor, target->features,
        optimises ? LLVMCodeGenLevelLess : LLVMCodeGenLevelNone, LLVMRelocPIC, LLVMCodeModelSmall);
    return generator_open(machine);
}

/* A machine builds its tables on first use, which is a good part of a small kernel's time. */
static _Atomic(Generator *) spare_generators[FEATURE_SET_COUNT][2];

Generator *llvm_borrow_generator(const Target *target, bool optimises) {
    Generator *spare = atomic_exchange(&spare_generators[target->feature_set][optimises], NULL);
    return spare ? spare : create_generator(target, optimises);
}

void llvm_return_generator(const Target *target, bool optimises, Generator *generator) {
    generator_close(atomic_exchange(&spare_generators[target->feature_set][optimises], generator));
}
