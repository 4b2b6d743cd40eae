#include "config.h"

#include "api/stream_object.h"

#include "api/plugin.h"
#include "engine/progress_thread.h"
#include "mca/services.h"
#include "util/background.h"

#include <stdio.h>

int MPIX_Info_set_hex(MPI_Info info, const char *key, const void *value, int value_size)
{
    const smipc_api_call_t call = {.name = __func__};
    char text[MPI_MAX_INFO_VAL] = "";

    if (value == NULL || value_size <= 0 || (size_t)value_size > (sizeof(text) - 1) / 2) {
        return smipc_api_raise(&call, MPI_ERR_INFO_VALUE);
    }
    for (size_t i = 0; i < (size_t)value_size; i++) {
        snprintf(&text[2 * i], sizeof("ff"), "%02x", ((const unsigned char *)value)[i]);
    }
    return PMPI_Info_set(info, key, text);
}

/* Empty if the key is not set. */
static void read_info(MPI_Info info, const char *key, char text[MPI_MAX_INFO_VAL + 1])
{
    int is_set = 0;

    if (info == MPI_INFO_NULL ||
        PMPI_Info_get(info, key, MPI_MAX_INFO_VAL, text, &is_set) != MPI_SUCCESS || !is_set) {
        text[0] = '\0';
    }
}

static bool decode_handle(const char *text, void **handle)
{
    unsigned char bytes[sizeof(*handle)];

    if (strlen(text) != 2 * sizeof(bytes) ||
        strspn(text, "0123456789abcdefABCDEF") != 2 * sizeof(bytes)) {
        return false;
    }
    for (size_t i = 0; i < sizeof(bytes); i++) {
        bytes[i] = (unsigned char)strtoul((char[]){text[2 * i], text[2 * i + 1], '\0'}, NULL, 16);
    }
    memcpy((void *)handle, bytes, sizeof(bytes));
    return true;
}

static int open_cuda_stream(const smipc_api_call_t *call, MPI_Info info, smipc_stream_t **core)
{
    char text[MPI_MAX_INFO_VAL + 1];
    void *handle = NULL;

    read_info(info, "type", text);
    if (text[0] == '\0') {
        return MPI_SUCCESS;
    }
    if (strcmp(text, "cudaStream_t") != 0) {
        return smipc_api_refuse(call, MPI_ERR_INFO_VALUE, "the only \"type\" is \"cudaStream_t\"");
    }
    read_info(info, "value", text);
    if (!decode_handle(text, &handle)) {
        return smipc_api_refuse(call, MPI_ERR_INFO_VALUE,
                                "\"value\" must be a cudaStream_t, set by MPIX_Info_set_hex");
    }
    if (!smipc_supports_cuda()) {
        return smipc_api_refuse(call, MPI_ERR_UNSUPPORTED_OPERATION,
                                "smipc was built without CUDA, or finds no driver");
    }
    *core = smipc_stream_wrap(handle);
    return *core != NULL ? MPI_SUCCESS
                         : smipc_api_raise(call, smipc_services.error_code(SMIPC_GPU_FAILED));
}

int MPIX_Stream_create(MPI_Info info, MPIX_Stream *stream)
{
    const smipc_api_call_t call = {.name = __func__};
    smipc_stream_t *core = NULL;

    if (!smipc_api_has_plugin(call.name)) {
        return smipc_api_raise(&call, MPI_ERR_UNSUPPORTED_OPERATION);
    }
    if (stream == NULL) {
        return smipc_api_raise(&call, MPI_ERR_ARG);
    }

    const int error = open_cuda_stream(&call, info, &core);

    if (error == MPI_SUCCESS) {
        *stream = smipc_allocate(sizeof(**stream));
        **stream = (struct smipc_mpix_stream){.core = core, .references = 1};
    }
    return error;
}

void smipc_api_stream_retain(MPIX_Stream stream)
{
    if (stream != MPIX_STREAM_NULL) {
        stream->references++;
    }
}

/* Each stream that wants the thread has one hold on it. */
static void want_thread(MPIX_Stream stream, bool is_wanted)
{
    static bool is_wanted_without_stream;
    bool *was_wanted =
        stream != MPIX_STREAM_NULL ? &stream->wants_thread : &is_wanted_without_stream;

    smipc_lock();
    if (is_wanted && !*was_wanted) {
        smipc_background_hold();
    } else if (!is_wanted && *was_wanted) {
        smipc_background_release();
    }
    *was_wanted = is_wanted;
    smipc_unlock();
}

void smipc_api_stream_release(MPIX_Stream stream)
{
    if (stream == MPIX_STREAM_NULL || --stream->references != 0) {
        return;
    }
    want_thread(stream, false);
    if (stream->core != NULL) {
        SMIPC_LOCKED(smipc_stream_release(stream->core));
    }
    free(stream);
}

int MPIX_Stream_free(MPIX_Stream *stream)
{
    const smipc_api_call_t call = {.name = __func__};

    if (!smipc_api_has_plugin(call.name)) {
        return smipc_api_raise(&call, MPI_ERR_UNSUPPORTED_OPERATION);
    }
    if (stream == NULL || *stream == MPIX_STREAM_NULL) {
        return smipc_api_raise(&call, MPI_ERR_ARG);
    }
    smipc_api_stream_release(*stream);
    *stream = MPIX_STREAM_NULL;
    return MPI_SUCCESS;
}

int MPIX_Stream_progress(MPIX_Stream stream)
{
    const smipc_api_call_t call = {.name = __func__};

    if (!smipc_api_has_plugin(call.name)) {
        return smipc_api_raise(&call, MPI_ERR_UNSUPPORTED_OPERATION);
    }
    (void)stream;
    smipc_mpi_callbacks.progress();
    return MPI_SUCCESS;
}

int MPIX_Start_progress_thread(MPIX_Stream stream)
{
    const smipc_api_call_t call = {.name = __func__};

    if (!smipc_api_has_plugin(call.name)) {
        return smipc_api_raise(&call, MPI_ERR_UNSUPPORTED_OPERATION);
    }
    smipc_progress_thread_start();
    want_thread(stream, true);
    return MPI_SUCCESS;
}

int MPIX_Stop_progress_thread(MPIX_Stream stream)
{
    const smipc_api_call_t call = {.name = __func__};

    if (!smipc_api_has_plugin(call.name)) {
        return smipc_api_raise(&call, MPI_ERR_UNSUPPORTED_OPERATION);
    }
    want_thread(stream, false);
    return MPI_SUCCESS;
}
