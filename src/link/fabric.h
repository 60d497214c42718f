/* fabric.h: endpoints of libfabric, which is loaded on first use. */
#ifndef TUTTI_LINK_FABRIC_H
#define TUTTI_LINK_FABRIC_H

#include "link/network.h"

/* NULL if there is none to be had. */
const struct tutti_network *tutti_fabric_load(void);
/* libfabric's version, or why there is none. */
const char *tutti_fabric_status(void);
/* Once it is loaded: whether its best provider here does without IP sockets. */
bool tutti_fabric_drives_adapter(void);

#endif
