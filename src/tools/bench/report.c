#include "config.h"

#include "tools/bench/report.h"

#include "tools/bench/command_line.h"
#include "tools/bench/fail.h"
#include "tools/bench/numbers.h"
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

static const char *const percentile_names[SMIPC_PERCENTILE_COUNT] = {"p50", "p99", "p999", "worst"};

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

/* In MB/s, as NVIDIA's nccl-tests define it; 0 if the test has none. */
static double bus_bandwidth(const struct smipc_result *result)
{
    const double others = result->ranks - 1;
    const double factors[] = {[SMIPC_BUS_ROOTED] = 1,
                              [SMIPC_BUS_BLOCKS] = others,
                              [SMIPC_BUS_ALLREDUCE] = 2 * others / result->ranks};
    return factors[result->point->test->bus] * (double)result->point->bytes / result->median;
}

static void write_table_head(const struct smipc_report *report, const char *library, int ranks,
                             const char *gpu)
{
    FILE *stream = report->stream;
    fprintf(stream, "# smipc-bench %s: %d ranks, %.*s%s%s\n", PACKAGE_VERSION, ranks,
            (int)strcspn(library, ",\n"), library, gpu != NULL ? ", " : "", gpu != NULL ? gpu : "");
    fprintf(stream, "%-17s %-15s %10s %6s %12s %-5s %7s %10s %7s %s", "test", "memory", "bytes",
            "window", "median", "unit", "spread", "baseline", "ratio", "data");
    if (report->shows_types) {
        fprintf(stream, " %9s %4s", "type", "op");
    }
    if (report->shows_bus) {
        fprintf(stream, " %12s", "bus MB/s");
    }
    for (size_t i = 0; report->options->tail && i < SMIPC_PERCENTILE_COUNT; i++) {
        fprintf(stream, " %12s", percentile_names[i]);
    }
    fputc('\n', stream);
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
    struct smipc_report report = {
        .options = options,
        .stream = options->output != NULL ? fopen(options->output, "w") : stdout,
        .last_progress = smipc_now(),
    };
    if (report.stream == NULL) {
        fail_to_write(options);
    }
    for (size_t i = 0; i < options->point_count; i++) {
        report.shows_types |= options->points[i].test->default_type != NULL;
        report.shows_bus |= options->points[i].test->bus != SMIPC_BUS_NONE;
    }
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int length = 0;
    if (options->peer != NULL) {
        options->peer->describe(library, sizeof(library));
    } else {
        MPI_Get_library_version(library, &length);
    }
    if (options->format == SMIPC_FORMAT_TABLE) {
        write_table_head(&report, library, ranks, gpu);
    } else if (options->format == SMIPC_FORMAT_CSV) {
        fputs("test,memory,ranks,bytes,window,unit,median,q1,q3,min,max,samples,iterations,"
              "baseline,verified,type,op,bus_bandwidth,p50,p99,p999,worst\n",
              report.stream);
    } else {
        write_json_head(&report, library, gpu);
    }
    flush(&report);
    return report;
}

static void write_table_figure(FILE *stream, double figure)
{
    if (figure > 0) {
        fprintf(stream, " %12.2f", figure);
    } else {
        fprintf(stream, " %12s", "-");
    }
}

static void write_table_extras(const struct smipc_report *report, const struct smipc_result *result)
{
    const struct smipc_point *point = result->point;
    const bool reduces = point->test->default_type != NULL;
    if (report->shows_types) {
        fprintf(report->stream, " %9s %4s", reduces ? smipc_type_names[point->type] : "-",
                reduces ? smipc_op_names[point->op] : "-");
    }
    if (report->shows_bus) {
        write_table_figure(report->stream, bus_bandwidth(result));
    }
    for (size_t i = 0; report->options->tail && i < SMIPC_PERCENTILE_COUNT; i++) {
        write_table_figure(report->stream, result->tail[i]);
    }
}

static void write_table_row(const struct smipc_report *report, const struct smipc_result *result,
                            const char *memory)
{
    FILE *stream = report->stream;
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
    const bool has_extras = report->shows_types || report->shows_bus || report->options->tail;
    fprintf(stream, "%-*s", has_extras ? 4 : 0, result->verified ? "ok" : "WRONG");
    write_table_extras(report, result);
    fputc('\n', stream);
}

/* These two add a field to a record. It is null or empty for no word, or for a figure of 0. */
static void write_word(FILE *stream, bool json, const char *name, const char *word)
{
    if (json) {
        fprintf(stream, ", \"%s\": ", name);
        smipc_json_string(stream, word);
    } else {
        fprintf(stream, ",%s", word != NULL ? word : "");
    }
}

static void write_figure(FILE *stream, bool json, const char *name, double figure)
{
    if (figure <= 0) {
        write_word(stream, json, name, NULL);
    } else if (json) {
        fprintf(stream, ", \"%s\": %.6g", name, figure);
    } else {
        fprintf(stream, ",%.6g", figure);
    }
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
                   "\"iterations\": %zu, \"baseline\": %s, \"verified\": %s"
                 : "%s,%s,%d,%zu,%zu,%s,%.6g,%.6g,%.6g,%.6g,%.6g,%zu,%zu,%s,%s",
            test->name, memory, result->ranks, result->point->bytes, result->window,
            units[test->metric], result->median, result->q1, result->q3, result->min, result->max,
            result->samples, result->iterations, baseline, result->verified ? "true" : "false");
    const bool reduces = test->default_type != NULL;
    write_word(stream, json, "type", reduces ? smipc_type_names[result->point->type] : NULL);
    write_word(stream, json, "op", reduces ? smipc_op_names[result->point->op] : NULL);
    write_figure(stream, json, "bus_bandwidth", bus_bandwidth(result));
    for (size_t i = 0; i < SMIPC_PERCENTILE_COUNT; i++) {
        write_figure(stream, json, percentile_names[i], result->tail[i]);
    }
    fputc(json ? '}' : '\n', stream);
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
        write_table_row(report, result, memory);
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
