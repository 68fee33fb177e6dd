cmake_minimum_required(VERSION 3.21...4.5)
project(meanmap LANGUAGES CXX)

set(MEANMAP_VARIANTS "all" CACHE STRING
    "Instruction sets to build: all, host (the best that this CPU runs), or a list of names")
set(MEANMAP_SANITIZE "" CACHE STRING "A value for -fsanitize=, such as address,undefined")
option(MEANMAP_WERROR "Treat compiler warnings as errors" OFF)
option(CMAKE_UNITY_BUILD "Compile the bindings as one unit" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

find_package(Python 3.15 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 3.1 CONFIG REQUIRED)
find_package(Threads REQUIRED)
include(cpp/cmake/eigen.cmake)
include(cpp/cmake/variants.cmake)

file(GLOB core_sources CONFIGURE_DEPENDS cpp/*/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "/cpp/bindings/[^/]*$")
file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp)
list(FILTER binding_sources EXCLUDE REGEX "/cpu\\.cpp$")

add_compile_options(-Wall -Wextra -Wshadow $<$<BOOL:${MEANMAP_WERROR}>:-Werror>)
if(MEANMAP_SANITIZE)
  add_compile_options(-fsanitize=${MEANMAP_SANITIZE} -fno-sanitize-recover=all -g1 -O1 -UNDEBUG)
  add_link_options(-fsanitize=${MEANMAP_SANITIZE})
endif()

function(add_extension name)
  pybind11_add_module(${name} MODULE NO_EXTRAS ${ARGN})
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    target_link_options(${name} PRIVATE
                        "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cpp/bindings/exports.map")
  endif()
  install(TARGETS ${name} DESTINATION meanmap)
endfunction()

add_extension(_cpu cpp/bindings/cpu.cpp)

# The bindings compile as one unit, since parsing pybind11 takes longer than any of them.
set_source_files_properties(${binding_sources} PROPERTIES UNITY_GROUP bindings)
# These files rely on the compiler to vectorize their loops over single rows.
set_source_files_properties(cpp/kernels/engine.cpp cpp/kernels/native_evaluator.cpp
                            cpp/kernels/evaluator.cpp cpp/data/scan.cpp cpp/kernels/median.cpp
                            cpp/data/bins.cpp cpp/data/encoding.cpp
                            PROPERTIES COMPILE_OPTIONS -O3)

foreach(variant IN LISTS variants)
  set(target _meanmap_${variant})
  add_extension(${target} ${core_sources} ${binding_sources})
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  target_include_directories(${target} PRIVATE cpp)
  target_link_libraries(${target} PRIVATE Eigen3::Eigen Threads::Threads)
  target_compile_definitions(${target} PRIVATE MEANMAP_MODULE=${target} EIGEN_DONT_PARALLELIZE)
  # With contraction off, a value does not depend on whether it fell in a vector or a remainder.
  target_compile_options(${target} PRIVATE ${flags_${variant}} -ffp-contract=off -fno-math-errno
                         -Wno-ignored-attributes)
  target_precompile_headers(${target} PRIVATE <Eigen/Core> <chrono> <map> <mutex> <span> <thread>)
endforeach()
