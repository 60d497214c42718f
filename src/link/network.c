#include "link/network.h"

#include <glob.h>
#include <strings.h>

#include "base/settings.h"
#include "link/fabric.h"
#include "link/tcp.h"

/* The first class has RoCE, EFA and Omni-Path too, and the second is Slingshot's. */
bool tutti_network_has_adapter(void)
{
    glob_t adapters;
    if (glob("/sys/class/{infiniband,cxi}/*", GLOB_BRACE, NULL, &adapters) != 0)
        return false;
    globfree(&adapters);
    return true;
}

/* Some builds of libfabric take a third of a second to load, so it is not asked without a reason. */
ncclResult_t tutti_network_choose(const struct tutti_network **network)
{
    *network = &tutti_tcp;
    bool is_asked_for = tutti_variable_get("FI_PROVIDER", NULL);
    if (strcasecmp(tutti_setting_text(TUTTI_SETTING_NETWORK), "Socket") == 0 ||
        (!is_asked_for && !tutti_network_has_adapter()))
        return ncclSuccess;

    const struct tutti_network *fabric = tutti_fabric_load();
    if (!fabric && is_asked_for)
        return TUTTI_FAIL(ncclSystemError, "FI_PROVIDER is set, but %s", tutti_fabric_status());
    static atomic_flag has_warned = ATOMIC_FLAG_INIT;
    if (fabric && (is_asked_for || tutti_fabric_drives_adapter()))
        *network = fabric;
    else if (!atomic_flag_test_and_set(&has_warned))
        tutti_warn("this machine has an RDMA adapter, but uses TCP since %s. NCCL_NET=Socket accepts that",
                   fabric ? "libfabric has no provider for it" : tutti_fabric_status());
    return ncclSuccess;
}

struct tutti_network_text tutti_network_describe(const struct tutti_endpoint_card *card)
{
    struct tutti_network_text name = { "plain TCP" };
    if (*card->provider)
        snprintf(name.text, sizeof name.text, "libfabric's provider %.31s", card->provider);
    return name;
}
