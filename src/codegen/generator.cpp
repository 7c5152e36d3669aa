#include "codegen/generator.h"

#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/Pass.h>
#include <llvm/PassInfo.h>
#include <llvm/Target/TargetMachine.h>
#include <map>

namespace {

class Passes : public llvm::legacy::PassManager {
    const char *const *skipped;

  public:
    explicit Passes(const char *const *names) : skipped(names) {}

    void add(llvm::Pass *pass) override {
        const llvm::PassInfo *info = llvm::Pass::lookupPassInfo(pass->getPassID());
        const char *const *name = skipped;
        while (*name && !(info && info->getPassArgument() == *name)) name++;
        if (*name)
            delete pass;
        else
            PassManager::add(pass);
    }
};

} // namespace

struct Generator {
    std::unique_ptr<llvm::TargetMachine> machine;
    llvm::SmallVector<char, 0> bytes;
    llvm::raw_svector_ostream stream{bytes};
    /* After what they use, and so destroyed before it. */
    std::map<std::pair<LLVMCodeGenFileType, const char *const *>, std::unique_ptr<Passes>> passes;
};

Generator *generator_open(LLVMTargetMachineRef machine) {
    auto *generator = new Generator;
    generator->machine.reset(reinterpret_cast<llvm::TargetMachine *>(machine));
    return generator;
}

void generator_close(Generator *generator) {
    delete generator;
}

LLVMTargetMachineRef generator_machine(const Generator *generator) {
    return reinterpret_cast<LLVMTargetMachineRef>(generator->machine.get());
}

const char *generator_run(Generator *generator, LLVMModuleRef module, LLVMCodeGenFileType type,
                          const char *const *skipped, size_t *length) {
    std::unique_ptr<Passes> &passes = generator->passes[{type, skipped}];
    if (!passes) {
        passes = std::make_unique<Passes>(skipped);
        generator->machine->addPassesToEmitFile(*passes, generator->stream, nullptr,
                                                type == LLVMObjectFile
                                                    ? llvm::CodeGenFileType::ObjectFile
                                                    : llvm::CodeGenFileType::AssemblyFile);
    }
    generator->bytes.clear();
    passes->run(*llvm::unwrap(module));
    *length = generator->bytes.size();
    return generator->bytes.data();
}

void generator_reset(Generator *generator) {
    generator->passes.clear();
}
