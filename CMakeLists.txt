cmake_minimum_required(VERSION 3.22)
project(muntin VERSION 0.1.0 LANGUAGES C)

option(MUNTIN_RUNTIME_ONLY "Build only libmuntin-runtime, which needs no LLVM and no C++" OFF)
option(MUNTIN_PYTHON "Build the Python package" OFF)
option(MUNTIN_TESTS "Build the C tests, the examples and the benchmark's programs" OFF)
option(MUNTIN_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(MUNTIN_SANITIZE_THREADS "Build with ThreadSanitizer" OFF)
option(MUNTIN_FUZZ "Build tests/fuzz with libFuzzer, which needs Clang" OFF)
option(MUNTIN_VERIFY_IR "Verify the IR after each pass" OFF)
option(MUNTIN_WARNINGS_AS_ERRORS "Refuse to build with a warning" OFF)
option(MUNTIN_SHARED_LLVM "Link libLLVM.so: quick to link, but slow to start and not private" OFF)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug, Release or RelWithDebInfo" FORCE)
endif()

if(NOT MUNTIN_RUNTIME_ONLY)
    # For one file, which calls LLVM. Programs are linked as C, and muntin_llvm names C++'s library.
    enable_language(CXX)
    set(CMAKE_CXX_LINKER_PREFERENCE_PROPAGATES OFF)
    set(CMAKE_CXX_IMPLICIT_LINK_LIBRARIES "")
endif()

include(GNUInstallDirs)
include(cmake/flags.cmake)
include(cmake/dependencies.cmake)
include(cmake/runtime.cmake)
if(MUNTIN_TESTS) # ./dev check builds it for AArch64
    add_executable(neon_server tests/python/neon/server.c)
    target_link_libraries(neon_server PRIVATE muntin_runtime_static)
endif()
if(MUNTIN_RUNTIME_ONLY)
    include(cmake/install.cmake)
    return()
endif()

# ---- The library ----

file(GLOB_RECURSE library_modules CONFIGURE_DEPENDS lib/*.py)
add_custom_command(
    OUTPUT library_files.c
    COMMAND ${CMAKE_COMMAND} -DOUTPUT=library_files.c "-DFILES=${library_modules}"
            -DFOLDER=${PROJECT_SOURCE_DIR}/lib -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    DEPENDS cmake/embed.cmake ${library_modules}
    VERBATIM)

# An archive, so that a unit test links only the parts that it uses.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} src/*.c src/*.cpp)
list(FILTER sources EXCLUDE REGEX "^src/(base|runtime|cli)/")
add_library(muntin_internal STATIC ${sources} ${runtime_objects} library_files.c)
target_include_directories(muntin_internal PUBLIC include src)
target_compile_definitions(muntin_internal PUBLIC MUNTIN_VERSION="${PROJECT_VERSION}"
                           MUNTIN_VERIFY_IR=$<BOOL:${MUNTIN_VERIFY_IR}>)
target_link_libraries(muntin_internal PUBLIC muntin_llvm muntin_system)

add_public_library(muntin muntin SHARED $<TARGET_OBJECTS:muntin_internal> ${runtime_objects})
target_link_libraries(muntin PRIVATE muntin_llvm)

# ---- The command ----

file(GLOB command_sources CONFIGURE_DEPENDS src/cli/*.c)
add_executable(muntin_command ${command_sources})
target_include_directories(muntin_command PRIVATE src)
target_link_libraries(muntin_command PRIVATE muntin)
set_target_properties(muntin_command PROPERTIES OUTPUT_NAME muntin)

# ---- The Python package, which is importable from python/ in the build folder ----

if(MUNTIN_PYTHON)
    file(GLOB extension_sources CONFIGURE_DEPENDS python/native/*.c)
    set(package ${PROJECT_BINARY_DIR}/python/muntin)
    Python_add_library(muntin_python MODULE WITH_SOABI ${extension_sources})
    target_link_libraries(muntin_python PRIVATE muntin)
    set_target_properties(muntin_python PROPERTIES OUTPUT_NAME _native
                                                   LIBRARY_OUTPUT_DIRECTORY ${package})
    file(MAKE_DIRECTORY ${package})
    file(GLOB old_links ${package}/*.py) # a module may have been removed since they were made
    file(REMOVE ${package}/__init__.py ${old_links})
    file(GLOB package_files CONFIGURE_DEPENDS python/muntin/*)
    list(APPEND package_files ${PROJECT_SOURCE_DIR}/lib/ops)
    list(FILTER package_files EXCLUDE REGEX "__pycache__$")
    foreach(file IN LISTS package_files)
        cmake_path(GET file FILENAME name)
        file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
    endforeach()

    file(GLOB stub_sources CONFIGURE_DEPENDS src/stage/builtins/*.c)
    add_custom_command(
        OUTPUT ${package}/__init__.pyi
        COMMAND Python::Interpreter ${PROJECT_SOURCE_DIR}/scripts/write_stubs.py
                ${package}/__init__.pyi
        DEPENDS scripts/write_stubs.py python/muntin/__init__.py src/layout/operations.h
                ${stub_sources} ${library_modules}
        VERBATIM)
    target_sources(muntin_python PRIVATE ${package}/__init__.pyi)
endif()

# ---- Tests, examples and the benchmark's programs ----

# Builds `source` as FOLDER/STEM, and sets `target` to its target's name, PREFIXSTEM.
function(add_program source folder prefix)
    cmake_path(GET source STEM stem)
    add_executable(${prefix}${stem} ${source})
    target_link_libraries(${prefix}${stem} PRIVATE ${ARGN})
    set_target_properties(${prefix}${stem} PROPERTIES OUTPUT_NAME ${stem}
                                                      RUNTIME_OUTPUT_DIRECTORY ${folder})
    set(target ${prefix}${stem} PARENT_SCOPE)
endfunction()

function(add_test_at_root name)
    add_test(NAME ${name} COMMAND ${ARGN} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT MUNTIN_CACHE_MB=0)
endfunction()

if(MUNTIN_TESTS)
    enable_testing()
    file(GLOB test_support CONFIGURE_DEPENDS tests/c/*.c)
    list(FILTER test_support EXCLUDE REGEX "/test_[^/]*$")
    add_library(test_support STATIC ${test_support})
    target_link_libraries(test_support PUBLIC muntin_internal ${CMOCKA_LIBRARY})
    target_compile_definitions(test_support PUBLIC MUNTIN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
    file(GLOB tests CONFIGURE_DEPENDS tests/c/test_*.c)
    foreach(source IN LISTS tests)
        add_program(${source} tests "" test_support)
        add_test_at_root(${target} ${target})
    endforeach()
    target_link_options(test_random_kernels PRIVATE LINKER:--wrap=prove_program)

    if(MUNTIN_PYTHON)
        add_program(tests/syntax/dump_syntax.c tests "" muntin_internal)
        add_program(tests/python/print_random_kernel.c tests "" test_support)
        add_test_at_root(syntax_against_python Python::Interpreter
                         tests/syntax/compare_with_python.py $<TARGET_FILE:dump_syntax>)
    endif()

    include(cmake/robustness.cmake)

    # The Python tests build these for themselves; this holds them to the warnings and the linter.
    add_library(ptx_machine OBJECT tests/python/gpu/ptx_machine.c tests/python/gpu/ptx_arithmetic.c)

    file(GLOB examples CONFIGURE_DEPENDS examples/*.c)
    foreach(source IN LISTS examples)
        add_program(${source} examples example_ muntin)
        cmake_path(REPLACE_EXTENSION source .py)
        add_test_at_root(${target} ${target} ${source})
    endforeach()

    add_custom_target(bench_programs)
    file(GLOB bench_sources CONFIGURE_DEPENDS bench/native/*.c)
    foreach(source IN LISTS bench_sources)
        add_program(${source} bench bench_ muntin)
        add_dependencies(bench_programs ${target})
    endforeach()
    target_compile_options(bench_peak PRIVATE -O2 -march=native -ffp-contract=fast)
    target_compile_options(bench_copy PRIVATE -O2 -march=native)
endif()

include(cmake/install.cmake)
