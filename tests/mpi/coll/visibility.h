/* visibility.h: MTEST_GPU_VISIBILITY_AFFINITY, which shows each process only one GPU. */
#ifndef TESTS_COLL_VISIBILITY_H
#define TESTS_COLL_VISIBILITY_H

/* Sets CUDA_VISIBLE_DEVICES. Call it before MPI_Init, which may load the driver. */
void visibility_apply(void);

/* Which of the machine's GPUs this process was given, or -1 if it was left as it was. */
int visibility_device(void);

void visibility_report(void);

#endif
