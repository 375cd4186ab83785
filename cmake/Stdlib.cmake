# Embeds stdlib/*.ny in the checker, as rows of a name and a raw string.
file(GLOB stdlib_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/stdlib/*.ny)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${stdlib_files})

set(stdlib_rows "")
foreach(path IN LISTS stdlib_files)
  file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${path})
  file(READ ${path} text)
  string(APPEND stdlib_rows "{\"${name}\", R\"nybble(${text})nybble\"},\n")
endforeach()

# This leaves the file's time alone when its text is the same.
file(CONFIGURE OUTPUT generated/stdlib_files.inc CONTENT "@stdlib_rows@" @ONLY)
target_include_directories(check_objects PRIVATE ${PROJECT_BINARY_DIR}/generated)
