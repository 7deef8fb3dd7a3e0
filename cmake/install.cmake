include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/rnntlab)
install(TARGETS rnntlab rnntlab_headers EXPORT rnntlab)
install(DIRECTORY backends/include/rnntlab TYPE INCLUDE)
if(TARGET warp_rnnt)
  install(TARGETS warp_rnnt EXPORT rnntlab)
  install(FILES backends/compat/core.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/warp_rnnt)
endif()
if(TARGET rnntlab_command)
  install(TARGETS rnntlab_command)
endif()

# The libraries' own dependencies are private, so the exported targets are the whole of the package.
install(EXPORT rnntlab NAMESPACE rnntlab:: FILE rnntlabConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(rnntlabConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/rnntlabConfigVersion.cmake DESTINATION ${package_dir})
