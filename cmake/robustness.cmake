# The tests that are not linked in the ordinary way.

# ---- tests/fuzz: libFuzzer's programs with MUNTIN_FUZZ, and else tests that replay a corpus ----

add_library(fuzz_support STATIC tests/fuzz/fuzz.c)
target_link_libraries(fuzz_support PUBLIC muntin_internal)
if(MUNTIN_FUZZ)
    target_link_options(fuzz_support INTERFACE -fsanitize=fuzzer)
else()
    target_sources(fuzz_support PRIVATE tests/fuzz/replay.c)
endif()

file(GLOB fuzz_targets CONFIGURE_DEPENDS tests/fuzz/fuzz_*.c)
foreach(source IN LISTS fuzz_targets)
    add_program(${source} tests "" fuzz_support)
    string(REPLACE fuzz_ tests/fuzz/corpus/ corpus ${target})
    file(GLOB inputs CONFIGURE_DEPENDS ${corpus}/*)
    add_test_at_root(${target} ${target} ${inputs})
endforeach()

if(MUNTIN_FUZZ)
    target_sources(fuzz_source PRIVATE tests/fuzz/mutate_source.c)
endif()
target_sources(fuzz_cache PRIVATE tests/c/temporary_cache.c)

# The command exits on an error and never frees, so the target stands in for those parts.
target_sources(fuzz_npy PRIVATE src/cli/npy.c src/cli/tensor.c src/cli/common.c)
target_link_options(fuzz_npy PRIVATE LINKER:--wrap=quit,--wrap=allocate,--wrap=formatted)

# ---- test_allocation: a copy of the library and the command, with allocators that can fail ----

add_library(muntin_failing STATIC $<TARGET_OBJECTS:muntin_internal> ${runtime_objects}
                                  ${command_sources})
target_link_libraries(muntin_failing PRIVATE muntin_internal)
set(renames malloc calloc strdup posix_memalign mmap mprotect pthread_create)
list(TRANSFORM renames REPLACE ".+" "--redefine-sym=\\0=failing_\\0")
add_custom_command(TARGET muntin_failing POST_BUILD
                   COMMAND ${CMAKE_OBJCOPY} ${renames} --redefine-sym=main=command_main
                           $<TARGET_FILE:muntin_failing>)
set_target_properties(test_allocation PROPERTIES LINK_LIBRARIES "muntin_failing;test_support")
target_link_options(test_allocation PRIVATE LINKER:--wrap=context_allocate)
