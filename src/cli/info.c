/* tutti info */
#include <stdio.h>
#include <stdlib.h>
#include <tutti.h>

#include "cli/args.h"
#include "cli/commands.h"
#include "cli/cores.h"

static void print_gpu(int device)
{
    struct tutti_gpu gpu;
    tutti_require(tutti_gpu_get(device, &gpu), "describe a GPU");
    printf("GPU %-7d %s, %zu MiB, compute capability %d.%d, GPU", device, gpu.name,
           gpu.memory_bytes / TUTTI_MIB, gpu.capability_major, gpu.capability_minor);
    /* Grouped as nvidia-smi groups it. */
    for (int i = 0; i < (int)sizeof gpu.uuid; i++)
        printf("%s%02x", i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "", gpu.uuid[i]);
    putchar('\n');
}

static void print_machine(void)
{
    struct tutti_platform platform;
    struct tutti_core_map cores;
    tutti_require(tutti_platform_get(&platform), "describe this machine");
    tutti_cores_read(&cores);

    printf("Version     %s, with the API of NCCL %d.%d.%d\n", tutti_version(), NCCL_MAJOR, NCCL_MINOR,
           NCCL_PATCH);
    printf("CPU         %s kernels, %d core%s allowed\n", platform.cpu_path, cores.count,
           cores.count == 1 ? "" : "s");
    printf("GPUs        %d (%s)\n", platform.gpu_count, platform.gpu_status);
    for (int device = 0; device < platform.gpu_count; device++)
        print_gpu(device);
    printf("Transports  shared memory, TCP%s\n", platform.gpu_count ? ", CUDA IPC" : "");
    printf("Network     %s\n", tutti_network_status());
}

static void print_settings(void)
{
    puts("\nSettings, with their defaults");
    const struct tutti_setting *setting;
    for (int i = 0; (setting = tutti_setting_get(i)); i++) {
        const char *value = getenv(setting->name);
        printf("  %s=%s", setting->name, setting->initial);
        if (value && *value)
            printf("  (now %s)", setting->secret ? "set" : value);
        printf("\n      %s\n", setting->help);
    }
}

int tutti_info_main(int argc, char **argv)
{
    static const struct option known[] = { { "help", no_argument, NULL, 'h' }, { 0 } };
    char flag[TUTTI_FLAG_BYTES];
    if (tutti_args_next(argc, argv, known, flag) == 'h') {
        puts("usage: tutti info\nShows the version, the CPU path, the GPUs, the transports and every "
             "setting.");
        return EXIT_SUCCESS;
    }
    if (optind < argc)
        tutti_die_of_usage("info takes no arguments, not '%s'", argv[optind]);

    print_machine();
    print_settings();
    return EXIT_SUCCESS;
}
