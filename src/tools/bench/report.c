#include "config.h"

#include "tools/bench/report.h"

#include "tools/bench/command_line.h"
#include "tools/bench/fail.h"
#include "tools/bench/peer.h"
#include "tools/bench/test.h"
#include "tools/common/json.h"

#include <errno.h>
#include <string.h>

enum {
    JSON_SCHEMA = 1,
    PROGRESS_SECONDS = 2
};

static const char *const units[] = {
    [SMIPC_METRIC_TIME] = "us",
    [SMIPC_METRIC_BANDWIDTH] = "MB/s",
    [SMIPC_METRIC_RATE] = "msg/s",
};

static _Noreturn void fail_to_write(const struct smipc_options *options)
{
    smipc_fail("cannot write %s: %s", options->output != NULL ? options->output : "the results",
               strerror(errno));
}

static void flush(const struct smipc_report *report)
{
    if (fflush(report->stream) != 0 || ferror(report->stream)) {
        fail_to_write(report->options);
    }
}

static void write_table_head(FILE *stream, const char *library, int ranks, const char *gpu)
{
    fprintf(stream, "# smipc-bench %s: %d ranks, %.*s%s%s\n", PACKAGE_VERSION, ranks,
            (int)strcspn(library, ",\n"), library, gpu != NULL ? ", " : "", gpu != NULL ? gpu : "");
    fprintf(stream, "%-17s %-15s %10s %6s %12s %-5s %7s %10s %7s %s\n", "test", "memory", "bytes",
            "window", "median", "unit", "spread", "baseline", "ratio", "data");
}

static void write_json_head(const struct smipc_report *report, const char *library, const char *gpu)
{
    const struct smipc_options *options = report->options;
    FILE *stream = report->stream;
    fprintf(stream, "{\"schema\": %d, \"version\": \"%s\", \"mpi\": ", JSON_SCHEMA,
            PACKAGE_VERSION);
    smipc_json_string(stream, library);
    fputs(", \"gpu\": ", stream);
    smipc_json_string(stream, gpu);
    fprintf(stream,
            ",\n \"options\": {\"time\": %g, \"warmup\": %g, \"window\": %zu, \"reuse\": %s, "
            "\"block\": %zu, \"stride\": %zu, \"grid\": %zu, \"compute\": %g, "
            "\"allocation\": %zu, \"threads\": \"%s\"},\n \"results\": [",
            options->seconds, options->warmup_seconds, options->window,
            options->reuse ? "true" : "false", options->block, options->stride, options->grid,
            options->compute_seconds, options->allocation, smipc_thread_names[options->threads]);
}

struct smipc_report smipc_report_open(const struct smipc_options *options, int ranks,
                                      const char *gpu)
{
    const struct smipc_report report = {
        .options = options,
        .stream = options->output != NULL ? fopen(options->output, "w") : stdout,
        .last_progress = smipc_now(),
    };
    if (report.stream == NULL) {
        fail_to_write(options);
    }
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int length = 0;
    if (options->peer != NULL) {
        options->peer->describe(library, sizeof(library));
    } else {
        MPI_Get_library_version(library, &length);
    }
    if (options->format == SMIPC_FORMAT_TABLE) {
        write_table_head(report.stream, library, ranks, gpu);
    } else if (options->format == SMIPC_FORMAT_CSV) {
        fputs("test,memory,ranks,bytes,window,unit,median,q1,q3,min,max,samples,iterations,"
              "baseline,verified\n",
              report.stream);
    } else {
        write_json_head(&report, library, gpu);
    }
    flush(&report);
    return report;
}

static void write_table_row(FILE *stream, const struct smipc_result *result, const char *memory)
{
    const struct smipc_test *test = result->point->test;
    fprintf(stream, "%-17s %-15s %10zu %6zu %12.2f %-5s ", test->name, memory, result->point->bytes,
            result->window, result->median, units[test->metric]);
    if (result->samples > 1 && result->median > 0) {
        fprintf(stream, "%6.1f%% ", 100 * (result->q3 - result->q1) / result->median);
    } else {
        fprintf(stream, "%7s ", "-");
    }
    if (test->baseline != NULL) {
        fprintf(stream, "%10.2f %7.2f ", result->baseline, result->median / result->baseline);
    } else {
        fprintf(stream, "%10s %7s ", "-", "-");
    }
    fputs(result->verified ? "ok\n" : "WRONG\n", stream);
}

/* CSV and JSON have the same fields in the same order. No text in them comes from the user. */
static void write_record(FILE *stream, const struct smipc_result *result, const char *memory,
                         bool json)
{
    const struct smipc_test *test = result->point->test;
    char baseline[32];
    snprintf(baseline, sizeof(baseline), "%s", json ? "null" : "");
    if (test->baseline != NULL) {
        snprintf(baseline, sizeof(baseline), "%.6g", result->baseline);
    }
    fprintf(stream,
            json ? "\n  {\"test\": \"%s\", \"memory\": \"%s\", \"ranks\": %d, \"bytes\": %zu, "
                   "\"window\": %zu, \"unit\": \"%s\", \"median\": %.6g, \"q1\": %.6g, "
                   "\"q3\": %.6g, \"min\": %.6g, \"max\": %.6g, \"samples\": %zu, "
                   "\"iterations\": %zu, \"baseline\": %s, \"verified\": %s}"
                 : "%s,%s,%d,%zu,%zu,%s,%.6g,%.6g,%.6g,%.6g,%.6g,%zu,%zu,%s,%s\n",
            test->name, memory, result->ranks, result->point->bytes, result->window,
            units[test->metric], result->median, result->q1, result->q3, result->min, result->max,
            result->samples, result->iterations, baseline, result->verified ? "true" : "false");
}

void smipc_report_add(struct smipc_report *report, const struct smipc_result *result)
{
    const struct smipc_options *options = report->options;
    const enum smipc_memory *sides = result->point->memory;
    const bool mixed = sides[0] != sides[1];
    char memory[32];
    snprintf(memory, sizeof(memory), "%s%s%s", smipc_memory_names[sides[0]], mixed ? ":" : "",
             mixed ? smipc_memory_names[sides[1]] : "");

    if (options->format == SMIPC_FORMAT_TABLE) {
        write_table_row(report->stream, result, memory);
    } else {
        const bool json = options->format == SMIPC_FORMAT_JSON;
        fputs(json && report->written > 0 ? "," : "", report->stream);
        write_record(report->stream, result, memory, json);
    }
    flush(report);
    report->written++;

    /* A table on standard output is its own progress report. */
    const bool visible = options->format == SMIPC_FORMAT_TABLE && options->output == NULL;
    if (!options->quiet && !visible && smipc_now() - report->last_progress >= PROGRESS_SECONDS) {
        fprintf(stderr, "smipc-bench: %zu of %zu points done (%s@%s=%zu)\n", report->written,
                options->point_count, result->point->test->name, memory, result->point->bytes);
        report->last_progress = smipc_now();
    }
}

void smipc_report_close(struct smipc_report *report)
{
    if (report->options->format == SMIPC_FORMAT_JSON) {
        fputs("\n]}\n", report->stream);
    }
    flush(report);
    if (report->options->output != NULL && fclose(report->stream) != 0) {
        fail_to_write(report->options);
    }
}
