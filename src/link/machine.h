/* machine.h: which machine this process is on. */
#ifndef TUTTI_LINK_MACHINE_H
#define TUTTI_LINK_MACHINE_H

#include <stdint.h>

/* Hashes. Processes share the first if they run on the same cores, and the second if they can meet on a Unix
 * socket and NCCL_HOSTID lets them. */
uint64_t tutti_kernel_id(void);
uint64_t tutti_machine_id(void);

#endif
