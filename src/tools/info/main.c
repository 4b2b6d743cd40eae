/* smipc-info: what was built, and what works on this node. */
#include "config.h"

#include "tools/info/probe.h"
#include "tools/info/report.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    EXIT_CHECK_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_NO_REPORT = 3
};

static const char help[] =
    "Usage: smipc-info [OPTION]...\n"
    "Show how smipc was built, and try what its fast paths need on this node.\n\n"
    "  -f, --format FORMAT  text or json (default: text)\n"
    "  -h, --help           print this help\n"
    "  -V, --version        print the version\n\n"
    "Exit status: 0 no check failed, 1 a check failed, 2 bad arguments, 3 no report.\n";

static int report(bool json)
{
    static const struct smipc_probe *const probes[] = {
        &smipc_probe_open_mpi, &smipc_probe_shared_memory, &smipc_probe_single_copy,
        &smipc_probe_ucx, &smipc_probe_gpu};
    struct smipc_findings *findings =
        mmap(NULL, sizeof(*findings), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (findings == MAP_FAILED) {
        perror("smipc-info: cannot map memory for the findings");
        return EXIT_NO_REPORT;
    }
    for (size_t i = 0; i < sizeof(probes) / sizeof(probes[0]); i++) {
        smipc_probe_run(probes[i], findings);
    }
    (json ? smipc_report_json : smipc_report_text)(findings);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        perror("smipc-info: cannot write the report");
        return EXIT_NO_REPORT;
    }
    for (enum smipc_check_id id = 0; id < SMIPC_CHECK_COUNT; id++) {
        if (findings->checks[id].verdict == SMIPC_FAILED) {
            return EXIT_CHECK_FAILED;
        }
    }
    return EXIT_SUCCESS;
}

static int suggest_help(void)
{
    fputs("Try 'smipc-info --help'.\n", stderr);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    static const struct option known[] = {
        {"format", required_argument, NULL, 'f'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {NULL, 0, NULL, 0},
    };
    const char *format = "text";
    int option = 0;
    while ((option = getopt_long(argc, argv, "f:hV", known, NULL)) != -1) {
        switch (option) {
        case 'f':
            format = optarg;
            break;
        case 'h':
            fputs(help, stdout);
            return EXIT_SUCCESS;
        case 'V':
            puts("smipc-info " PACKAGE_VERSION);
            return EXIT_SUCCESS;
        default:
            return suggest_help();
        }
    }
    if (optind < argc) {
        fprintf(stderr, "smipc-info: unexpected argument '%s'\n", argv[optind]);
        return suggest_help();
    }
    const bool json = strcmp(format, "json") == 0;
    if (!json && strcmp(format, "text") != 0) {
        fprintf(stderr, "smipc-info: --format takes text or json, not '%s'\n", format);
        return suggest_help();
    }
    return report(json);
}
