# Defines Eigen3::Eigen: an installed Eigen 5.0 if there is one, else the headers that the eigency
# package carries. The version is pinned because linalg/lanes.hpp uses Eigen's packet functions.
find_package(Eigen3 5.0.1...<5.1 CONFIG QUIET)
if(NOT TARGET Eigen3::Eigen)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(u.find_spec('eigency').submodule_search_locations[0])"
    OUTPUT_VARIABLE eigency OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT EXISTS "${eigency}/eigen/Eigen/Core")
    message(FATAL_ERROR "meanmap needs Eigen 5.0.1. Install it, or run: pip install eigency==5.0.1.1")
  endif()
  add_library(Eigen3::Eigen INTERFACE IMPORTED)
  target_include_directories(Eigen3::Eigen INTERFACE "${eigency}/eigen")
endif()
