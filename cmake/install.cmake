# The install rules behind every package, in three components:
#   system     the program, on the system's libraries, and the systemd units
#   bundle     instead of that: the program with its libraries, which runs from anywhere; needs the target launcher
#   documents  for both: the manual and its man page, completions, schemas and licences
# A plain `cmake --install` gives the first and the last. The steps are in install_steps.cmake.

# Unlike the newer RUNPATH, an RPATH comes before LD_LIBRARY_PATH, and serves the libraries' own libraries too.
set_target_properties(unidle PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/unidle" BUILD_WITH_INSTALL_RPATH ON
  INSTALL_RPATH_USE_LINK_PATH ON)
target_link_options(unidle PRIVATE LINKER:--disable-new-dtags)

add_executable(launcher deploy/launcher.cc)
target_link_options(launcher PRIVATE -static LINKER:--gc-sections)
if(NOT (UNIDLE_TESTS AND CMAKE_BUILD_TYPE STREQUAL Release))
  set_target_properties(launcher PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

install(CODE "
  cmake_policy(VERSION ${CMAKE_MINIMUM_REQUIRED_VERSION})
  set(SOURCE [[${PROJECT_SOURCE_DIR}]])
  set(PROGRAM [[$<TARGET_FILE:unidle>]])
  set(LIBRARY_HEADERS [[${LIBRARY_HEADERS}]])
  include([[${CMAKE_CURRENT_LIST_DIR}/install_steps.cmake]])" ALL_COMPONENTS)

install(TARGETS unidle DESTINATION bin COMPONENT system)
install(CODE "install_units()" COMPONENT system)

set(in_bundle COMPONENT bundle EXCLUDE_FROM_ALL)
install(TARGETS unidle DESTINATION libexec ${in_bundle})
install(PROGRAMS $<TARGET_FILE:launcher> DESTINATION bin RENAME unidle ${in_bundle})
install(CODE "install_libraries()" ${in_bundle})
install(DIRECTORY deploy/systemd DESTINATION share/unidle ${in_bundle})

install(CODE "install_documents()" COMPONENT documents)
install(DIRECTORY schemas DESTINATION share/unidle COMPONENT documents)
install(FILES LICENSE README.md DESTINATION share/doc/unidle COMPONENT documents)
install(DIRECTORY docs DESTINATION share/doc/unidle COMPONENT documents)
