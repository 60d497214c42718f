/* fault.h: the message for a one-sided call that was refused. */
#ifndef TUTTI_RMA_FAULT_H
#define TUTTI_RMA_FAULT_H

#include "rma/rma.h"

void tutti_rma_fault_describe(const struct tutti_rma *rma, const struct tutti_gin_fault *fault,
                              char text[TUTTI_MESSAGE_BYTES]);

#endif
