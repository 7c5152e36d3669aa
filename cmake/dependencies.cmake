# Finds what Muntin is built on, as the targets muntin_system and muntin_llvm.

function(require found package)
    if(NOT found)
        message(FATAL_ERROR "Muntin needs the system package ${package}, which is not installed. "
                            "On Debian or Ubuntu, `./dev setup` installs all that is missing.")
    endif()
endfunction()

find_package(Threads REQUIRED)
find_path(DLPACK_INCLUDE dlpack/dlpack.h)
require("${DLPACK_INCLUDE}" libdlpack-dev)
add_library(muntin_system INTERFACE)
target_link_libraries(muntin_system INTERFACE Threads::Threads m ${CMAKE_DL_LIBS})
if(MUNTIN_RUNTIME_ONLY)
    # A copy, since a cross-compiler must not be sent to this machine's /usr/include.
    file(COPY ${DLPACK_INCLUDE}/dlpack DESTINATION include)
    target_include_directories(muntin_system SYSTEM INTERFACE ${PROJECT_BINARY_DIR}/include)
    return()
endif()

find_path(XXHASH_INCLUDE xxhash.h)
require("${XXHASH_INCLUDE}" libxxhash-dev)
target_include_directories(muntin_system SYSTEM INTERFACE ${DLPACK_INCLUDE} ${XXHASH_INCLUDE})
target_compile_definitions(muntin_system INTERFACE XXH_INLINE_ALL)

if(MUNTIN_TESTS)
    find_library(CMOCKA_LIBRARY cmocka)
    require("${CMOCKA_LIBRARY}" libcmocka-dev)
endif()

if(MUNTIN_PYTHON)
    find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
    require("${Python_FOUND}" python3-dev)
endif()

# LLVM's own CMake package demands the development files of all that any part of LLVM can use.
function(ask_llvm answer)
    execute_process(COMMAND ${LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE output ERROR_QUIET)
    separate_arguments(output UNIX_COMMAND "${output}")
    set(${answer} ${output} PARENT_SCOPE)
endfunction()

# A distribution may have llvm-config without the headers.
function(is_usable_llvm answer LLVM_CONFIG)
    ask_llvm(version --version)
    ask_llvm(headers --includedir)
    if(version MATCHES "^(19|20|21|22)\\." AND EXISTS "${headers}/llvm-c/Core.h")
        set(${answer} TRUE PARENT_SCOPE)
    else()
        set(${answer} FALSE PARENT_SCOPE)
    endif()
endfunction()

# The newest that is installed, unless -DLLVM_CONFIG or the environment names one.
set(LLVM_CONFIG "$ENV{LLVM_CONFIG}" CACHE FILEPATH "The llvm-config of the LLVM to build with")
foreach(suffix IN ITEMS -22 -21 -20 -19 "")
    if(NOT LLVM_CONFIG)
        unset(candidate)
        find_program(candidate llvm-config${suffix} NO_CACHE)
        is_usable_llvm(is_usable ${candidate})
        if(is_usable)
            set(LLVM_CONFIG ${candidate} CACHE FILEPATH "" FORCE)
        endif()
    endif()
endforeach()
require("${LLVM_CONFIG}" "llvm-22-dev (or that of LLVM 19, 20 or 21)")
is_usable_llvm(is_usable ${LLVM_CONFIG})
if(NOT is_usable)
    message(FATAL_ERROR "LLVM_CONFIG is ${LLVM_CONFIG}, which is not of an LLVM from 19 to 22 that "
                        "has its headers. Name another, or set it to nothing to have one found.")
endif()
ask_llvm(llvm_include --includedir)
add_library(muntin_llvm INTERFACE)
target_include_directories(muntin_llvm SYSTEM INTERFACE ${llvm_include})

if(MUNTIN_SHARED_LLVM)
    ask_llvm(llvm_libraries --link-shared --libfiles)
    target_link_libraries(muntin_llvm INTERFACE ${llvm_libraries} stdc++)
else()
    ask_llvm(llvm_libraries --link-static --libfiles x86codegen aarch64codegen nvptxcodegen
             amdgpucodegen x86asmparser aarch64asmparser amdgpuasmparser passes)
    require("${llvm_libraries}" "that has the static libraries of ${LLVM_CONFIG}")
    find_library(ZLIB_ARCHIVE libz.a)
    require("${ZLIB_ARCHIVE}" zlib1g-dev)
    find_library(ZSTD_ARCHIVE libzstd.a)
    require("${ZSTD_ARCHIVE}" libzstd-dev)
    target_link_libraries(muntin_llvm INTERFACE ${llvm_libraries} ${ZLIB_ARCHIVE} ${ZSTD_ARCHIVE}
                                                -l:libstdc++.a)
endif()
