/* fabric_absent.c: the endpoint of a build without libfabric's headers, which never opens. */
#include <errno.h>

#include "link/fabric.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

const char *tutti_fabric_status(void)
{
    return "this build of Tutti has no libfabric support: install libfabric-dev or libfabric-devel, and "
           "rebuild";
}
int tutti_fabric_open(tutti_ip ip, int peers, struct tutti_fabric_card *own, struct tutti_fabric **fabric)
{
    tutti_error_report("the ranks are on several machines, but %s", tutti_fabric_status());
    return ENOSYS;
}
void tutti_fabric_halt(struct tutti_fabric *fabric)
{
}
void tutti_fabric_close(struct tutti_fabric *fabric)
{
}
int tutti_fabric_introduce(struct tutti_fabric *fabric, int peer, const struct tutti_fabric_card *card)
{
    return ENOSYS;
}
int tutti_fabric_register(struct tutti_fabric *fabric, void *buffer, size_t bytes, void **region)
{
    return ENOSYS;
}
int tutti_fabric_start(struct tutti_fabric *fabric, struct tutti_fabric_op *op)
{
    return ENOSYS;
}
void tutti_fabric_release(void *region)
{
}
int tutti_fabric_poll(struct tutti_fabric *fabric, struct tutti_fabric_op **done, int most)
{
    return 0;
}
const char *tutti_fabric_explain(int error)
{
    return tutti_fabric_status();
}

/* NOLINTEND(misc-unused-parameters) */
