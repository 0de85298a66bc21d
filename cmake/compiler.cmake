# Compiler flags for every target.
include(CheckCCompilerFlag)

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)

# CMake's own optimised build types would turn assertions off.
if(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O2 -g)
endif()
add_compile_definitions(_GNU_SOURCE VERBFAB_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wconversion -Wstrict-prototypes)

if(VERBFAB_WERROR)
  add_compile_options(-Werror)
endif()

if(VERBFAB_SANITIZE)
  add_compile_options(-fsanitize=${VERBFAB_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${VERBFAB_SANITIZE})
endif()

if(VERBFAB_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

# GCC warns that ThreadSanitizer ignores fences. That can add a report, but never hide one.
if(VERBFAB_SANITIZE MATCHES "thread" AND CMAKE_C_COMPILER_ID STREQUAL "GNU")
  add_compile_options(-Wno-tsan)
endif()

# Fat objects also hold ordinary code, so only the targets that ask pay for link-time optimisation.
check_c_compiler_flag("-Werror -flto=auto -ffat-lto-objects" HAVE_FAT_LTO)
if(VERBFAB_LTO AND HAVE_FAT_LTO AND NOT VERBFAB_SANITIZE)
  # In a copy that it has specialised for a constant, GCC can take the doorbell's main path for cold.
  set(LTO_COMPILE_OPTIONS -flto=auto -ffat-lto-objects $<$<C_COMPILER_ID:GNU>:-fno-ipa-cp>)
  # GCC heeds -fno-lto wherever it stands, so a target gets one option or the other.
  add_link_options($<IF:$<BOOL:$<TARGET_PROPERTY:OPTIMISE_AT_LINK>>,-flto=auto,-fno-lto>)
endif()
