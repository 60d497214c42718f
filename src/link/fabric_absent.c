/* fabric_absent.c: for a build without libfabric's headers. */
#include "link/fabric.h"

const struct tutti_network *tutti_fabric_load(void)
{
    return NULL;
}

const char *tutti_fabric_status(void)
{
    return "this build of Tutti has no libfabric support: install libfabric-dev or libfabric-devel, and "
           "rebuild";
}

bool tutti_fabric_drives_adapter(void)
{
    return false;
}
