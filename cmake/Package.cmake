# What find_package(weft) reads, and the tarball. Nothing installed holds an absolute path, so the tree can be moved.

include(CMakePackageConfigHelpers)
install(EXPORT weft NAMESPACE weft:: FILE weftConfig.cmake DESTINATION lib/cmake/weft)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/weftConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/weftConfigVersion.cmake DESTINATION lib/cmake/weft)

set(CPACK_GENERATOR TGZ)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_FILE_NAME weft-${PROJECT_VERSION}-linux-x86_64)
include(CPack)
