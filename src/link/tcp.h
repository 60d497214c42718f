/* tcp.h: endpoints on plain TCP. Two that talk have one connection, so that answers carry the
 * acknowledgements. Only a caller that shows the random token on an endpoint's card gets one. */
#ifndef TUTTI_LINK_TCP_H
#define TUTTI_LINK_TCP_H

#include "link/network.h"

extern const struct tutti_network tutti_tcp;

#endif
