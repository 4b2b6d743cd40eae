#include "config.h"

#include "tools/bench/help.h"

#include "tools/bench/test.h"

void smipc_print_help(FILE *stream)
{
    fputs("Usage: mpirun -n RANKS smipc-bench [OPTION]... [TEST[@MEMORY][=SIZES][/COUNTS]]...\n"
          "Measure an MPI library on host and GPU memory, and verify what it delivers.\n\n"
          "Tests (default: latency bandwidth), and their default sizes:\n",
          stream);
    for (const struct smipc_test *const *test = smipc_tests; *test != NULL; test++) {
        const char *sizes = (*test)->default_sizes;
        const char *counts = (*test)->default_counts;
        fprintf(stream, "  %-18s %s%s%s%s%s\n", (*test)->name, (*test)->summary,
                sizes != NULL || counts != NULL ? "; " : "", sizes != NULL ? sizes : "",
                counts != NULL ? "/" : "", counts != NULL ? counts : "");
    }
    fputs("Tests between pairs join rank i with rank i + RANKS/2; all pairs run at once.\n\n"
          "Options:\n"
          "  -m, --memory LIST     KIND, or KIND:KIND for the two halves of the ranks, of\n"
          "                        host, pinned, device, pool, vmm, managed, pool-fd, vmm-fd,\n"
          "                        vmm-split, managed-cpu (default: host)\n"
          "  -s, --sizes LIST      bytes, as SIZE, FROM-TO (doubling) or FROM-TOxFACTOR;\n"
          "                        K, M and G (or k, KB, KiB...) are powers of 1024\n"
          "      --type LIST       for reductions: float, double, float16, bfloat16, int8, uint8,\n"
          "                        int32, int64 (default: float; double for accumulates)\n"
          "      --op LIST         sum, prod, min, max, band, bor, bxor (default: sum)\n"
          "      --tail            also time single iterations, for their percentiles\n"
          "  -t, --time SECONDS    measuring time for each point (default: 0.2)\n"
          "      --warmup SECONDS  untimed running before each point (default: 0.05)\n"
          "  -w, --window COUNT    messages in flight for each pair (default: 64)\n"
          "      --reuse           one buffer for a whole window, not one for each message\n"
          "      --block SIZE      bytes in a piece of vector and indexed (default: 8)\n"
          "      --stride SIZE     bytes from one piece to the next (default: two blocks)\n"
          "      --grid COUNT      doubles along the edge of a rank's grid (default: 1024)\n"
          "      --compute SECONDS\n"
          "                        length of a kernel or other computation (default: 0.008)\n"
          "      --allocation SIZE\n"
          "                        least size of each of COUNTS, or a new one (default: 2M)\n"
          "      --threads LEVEL   single, funneled, serialized or multiple (default: single)\n"
          "      --peer LIBRARY    nccl, nccl-window or nvshmem moves the data, in a build for it\n"
          "  -d, --device INDEX    GPU for every rank (default: local rank modulo GPUs)\n"
          "  -f, --format FORMAT   table, csv or json (default: table)\n"
          "  -o, --output FILE     write the results to FILE, not to standard output\n"
          "  -q, --quiet           print no progress\n"
          "  -h, --help            print this help\n"
          "  -V, --version         print the version\n\n"
          "Examples:\n"
          "  smipc-run -n 2 smipc-bench -m device,host:device -s 8-16Mx8 latency\n"
          "  smipc-run -n 4 smipc-bench -f csv allreduce@device=8,16M stencil-rows@device\n\n"
          "Exit status: 0 all verified, 1 wrong data, 2 bad arguments, 3 other failure.\n",
          stream);
}
