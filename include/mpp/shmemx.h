/* The place that OpenSHMEM 1.5 still lists, as deprecated. */
#include "../shmemx.h"
