# How every target is compiled and linked.
include(CheckLinkerFlag)

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_EXTENSIONS ON) # __int128 and __typeof__
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_FLAGS_DEBUG "-Og -g")
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

# The C++ is compiled as LLVM was, since the two share inline functions.
function(add_c_options)
    add_compile_options("$<$<COMPILE_LANGUAGE:C>:${ARGN}>")
endfunction()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-O2;-fno-rtti;-fno-exceptions;-DNDEBUG>")

add_compile_definitions(_GNU_SOURCE)
# Folding a float at compile time must give the bits that the kernel would, so nothing may fuse.
add_compile_options(-ffp-contract=off -fno-semantic-interposition -ffunction-sections
                    -fdata-sections)
add_compile_options(-Wall -Wextra -Wshadow -Wvla -Wundef -Wwrite-strings -Wpointer-arith
                    -Wformat-security -Wimplicit-fallthrough -Wno-missing-field-initializers
                    -Wno-psabi)
add_c_options(-Wstrict-prototypes -Wmissing-prototypes)
if(MUNTIN_WARNINGS_AS_ERRORS)
    add_compile_options(-Werror)
    # GCC's optimiser guesses at this one, differently in each release.
    add_compile_options($<$<C_COMPILER_ID:GNU>:-Wno-error=maybe-uninitialized>)
endif()

if(MUNTIN_SANITIZE)
    add_c_options(-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
                  -fno-omit-frame-pointer)
    add_link_options(-fsanitize=address,undefined)
endif()
if(MUNTIN_SANITIZE_THREADS)
    add_c_options(-fsanitize=thread)
    add_link_options(-fsanitize=thread)
endif()
if(MUNTIN_FUZZ)
    add_c_options(-fsanitize=fuzzer-no-link)
endif()

add_link_options(LINKER:--gc-sections LINKER:--as-needed)
# The disk cache tells one build from another by this.
add_link_options(LINKER:--build-id=sha1)
# Packed, LLVM's relocations take less time to load. Linkers before binutils 2.38 cannot pack them.
check_linker_flag(C LINKER:--fatal-warnings,-z,pack-relative-relocs MUNTIN_PACKS_RELOCATIONS)
if(MUNTIN_PACKS_RELOCATIONS)
    add_link_options(LINKER:-z,pack-relative-relocs)
endif()
