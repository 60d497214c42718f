#include "link/machine.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/settings.h"
#include "base/util.h"

uint64_t tutti_kernel_id(void)
{
    static _Atomic uint64_t known;
    uint64_t id = known;
    if (id)
        return id;
    char text[HOST_NAME_MAX + 1] = "";
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    bool is_read = file && fgets(text, sizeof text, file);
    if (file)
        fclose(file);
    if (!is_read)
        gethostname(text, sizeof text - 1);
    id = tutti_hash_text(1, text);
    if (is_read) /* or else it may only be out of descriptors for now */
        known = id;
    return id;
}

uint64_t tutti_machine_id(void)
{
    struct stat network = { 0 };
    stat("/proc/thread-self/ns/net", &network);
    return tutti_hash_text(tutti_hash_chain(tutti_kernel_id(), network.st_ino),
                           tutti_setting_chosen(TUTTI_SETTING_HOST_ID));
}
