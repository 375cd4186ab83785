# Embeds the meaning of rocRoller's nodes, which is written in nybble's language, as a raw string.
set(semantics_file ${PROJECT_SOURCE_DIR}/src/rocroller/semantics.ny)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${semantics_file})
file(READ ${semantics_file} semantics)
file(CONFIGURE OUTPUT generated/rocroller_semantics.inc CONTENT "R\"nybble(@semantics@)nybble\"" @ONLY)
target_include_directories(rocroller_objects PRIVATE ${PROJECT_BINARY_DIR}/generated)
