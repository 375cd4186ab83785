# Tests that need the code compiled again with a sanitizer, and the share of fuzzing that does not.

# Compiles components again with `flags`, apart from the sources that match `left_out`.
function(sanitized_objects name flags left_out)
  add_library(${name} OBJECT EXCLUDE_FROM_ALL)
  foreach(component IN LISTS ARGN)
    get_target_property(sources ${component}_objects SOURCES)
    list(FILTER sources EXCLUDE REGEX ${left_out})
    target_sources(${name} PRIVATE ${sources})
    target_include_directories(${name} PRIVATE $<TARGET_PROPERTY:${component}_objects,INCLUDE_DIRECTORIES>)
    target_link_libraries(${name} PUBLIC ${component})
  endforeach()
  target_compile_options(${name} PUBLIC -O1 -g1 -fno-omit-frame-pointer ${flags})
  target_link_options(${name} PUBLIC ${flags})
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)  # Or clang-tidy would read them twice.
endfunction()

sanitized_objects(runtime_with_tsan -fsanitize=thread "^$" runtime)
add_executable(races_test tests/cpp/runtime/parallel_test.cpp tests/cpp/runtime/buffer_test.cpp)
target_link_libraries(races_test PRIVATE runtime_with_tsan GTest::gtest_main)
set_target_properties(races_test PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
add_test(NAME races COMMAND races_test)
set_tests_properties(races PROPERTIES ENVIRONMENT TSAN_OPTIONS=halt_on_error=1:die_after_fork=0)

# What no reader reaches comes from the ordinary build, as the passes and the code generator do.
set(unread "ir/(plan|tile)|checkpoint/(causes|compare|convert|destination|plan|report|write)")
string(APPEND unread "|futhark/(exporter|importer|library|quantized|session|symbols)")
sanitized_objects(readers_with_asan "-fsanitize=address,undefined,fuzzer-no-link;-fno-sanitize-recover=all"
                  "src/(${unread})" formats types ir syntax check interpreter api checkpoint serial rocroller futhark)
target_compile_definitions(readers_with_asan PUBLIC _GLIBCXX_ASSERTIONS)

add_executable(fuzz_guided EXCLUDE_FROM_ALL tests/fuzz/guided.cpp tests/fuzz/targets.cpp)
target_link_libraries(fuzz_guided PRIVATE readers_with_asan)
target_link_options(fuzz_guided PRIVATE -fsanitize=fuzzer)
set_target_properties(fuzz_guided PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_executable(fuzz_replay tests/fuzz/replay.cpp tests/fuzz/targets.cpp)
target_link_libraries(fuzz_replay PRIVATE nybble)
