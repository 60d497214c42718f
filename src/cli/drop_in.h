/* drop_in.h: what lets an unchanged NCCL or PyTorch program run under `tutti run`. */
#ifndef TUTTI_CLI_DROP_IN_H
#define TUTTI_CLI_DROP_IN_H

/* Asks in a child, because the driver starts threads and the caller is going to fork. */
int tutti_drop_in_count_gpus(void);

/* Each of the rest changes this process's environment, for the ranks to inherit. */

void tutti_drop_in_preload(void);
/* Sets what torch.distributed reads. Returns how many values LOCAL_RANK may take. */
int tutti_drop_in_describe_job(int ranks);

#endif
