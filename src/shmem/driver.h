/* driver.h: the little of the CUDA driver that a heap on the GPU needs beside Tutti. Failures end the PE. */
#ifndef TUTTI_SHMEM_DRIVER_H
#define TUTTI_SHMEM_DRIVER_H

#include "shmem/ending.h"

/* Tutti has loaded the driver, and holds this device's primary context. */
void tutti_shmem_driver_open(int device);
void tutti_shmem_driver_close(void);

cudaStream_t tutti_shmem_driver_stream_create(void);
void tutti_shmem_driver_stream_destroy(cudaStream_t stream);
bool tutti_shmem_driver_stream_is_idle(cudaStream_t stream);
/* Waits for all of the process's work on the device. */
void tutti_shmem_driver_drain(void);

/* These two are complete on return, and wait for no other stream. */
void tutti_shmem_driver_copy(void *to, const void *from, size_t bytes);
void tutti_shmem_driver_clear(void *to, size_t bytes);

bool tutti_shmem_driver_owns(const void *pointer);
/* Zeroed host memory that kernels can address. */
void *tutti_shmem_driver_pin(size_t bytes);
void tutti_shmem_driver_unpin(void *pinned);

#endif
