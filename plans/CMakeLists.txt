# The plans lie where `tutti suite` looks for them, in a build as in an installed copy.
file(GLOB plans CONFIGURE_DEPENDS *.json *.testlist *.yaml)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/tutti/plans)
foreach(plan IN LISTS plans)
    configure_file(${plan} ${PROJECT_BINARY_DIR}/share/tutti/plans COPYONLY)
endforeach()
install(FILES ${plans} DESTINATION share/tutti/plans)
