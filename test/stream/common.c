#include "config.h"

#include "stream/common.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

lane_t lane_open_on(CUstream cuda)
{
    lane_t lane = {.cuda = cuda,
                   .next = (test_rank + 1) % test_ranks,
                   .previous = (test_rank + test_ranks - 1) % test_ranks};
    MPI_Info info = MPI_INFO_NULL;

    test_cuda_context();
    MPI_Info_create(&info);
    MPI_Info_set(info, "type", "cudaStream_t");
    CHECK_MPI(MPIX_Info_set_hex(info, "value", &cuda, sizeof(CUstream)));
    CHECK_MPI(MPIX_Stream_create(info, &lane.stream));
    MPI_Info_free(&info);
    CHECK_MPI(MPIX_Stream_comm_create(MPI_COMM_WORLD, lane.stream, &lane.comm));
    MPI_Comm_set_errhandler(lane.comm, MPI_ERRORS_RETURN);
    return lane;
}

lane_t lane_open(void)
{
    CUstream cuda = NULL;

    test_cuda_context();
    CU(cuStreamCreate, &cuda, CU_STREAM_NON_BLOCKING);
    return lane_open_on(cuda);
}

lane_t lane_beside(const lane_t *lane, MPI_Comm comm)
{
    lane_t other = *lane;

    CHECK_MPI(MPIX_Stream_comm_create(comm, lane->stream, &other.comm));
    MPI_Comm_set_errhandler(other.comm, MPI_ERRORS_RETURN);
    return other;
}

int lane_error(const lane_t *lane)
{
    int error = MPI_SUCCESS;

    CU(cuStreamSynchronize, lane->cuda);
    test_note_handover();
    CHECK_MPI(MPIX_Stream_comm_get_error(lane->comm, &error));
    return test_error_class(error);
}

void lane_sync(const lane_t *lane)
{
    CHECK_EQ(lane_error(lane), MPI_SUCCESS);
}

void lane_close(lane_t *lane)
{
    CHECK_MPI(MPI_Comm_free(&lane->comm));
    CHECK_MPI(MPIX_Stream_free(&lane->stream));
    CHECK(lane->stream == MPIX_STREAM_NULL);
    if (lane->cuda != NULL) {
        CU(cuStreamDestroy, lane->cuda);
    }
}

void lane_capture(const lane_t *lane, CUstreamCaptureMode mode)
{
    CU(cuStreamBeginCapture, lane->cuda, mode);
}

CUgraphExec lane_instantiate(const lane_t *lane)
{
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;

    CU(cuStreamEndCapture, lane->cuda, &graph);
    CU(cuGraphInstantiateWithFlags, &executable, graph, 0);
    CU(cuGraphDestroy, graph);
    return executable;
}

void lane_replay(const lane_t *lane)
{
    CUgraphExec graph = lane_instantiate(lane);

    CU(cuGraphLaunch, graph, lane->cuda);
    CU(cuStreamSynchronize, lane->cuda);
    CU(cuGraphExecDestroy, graph);
}

size_t lane_memory_kinds(void)
{
    size_t count = 1;

    for (const char *at = test_option("memory", "device"); *at != '\0'; at++) {
        count += *at == ',' ? 1 : 0;
    }
    return count;
}

test_buffer_t lane_buffer(size_t turn, size_t size, size_t offset)
{
    const char *list = test_option("memory", "device");
    char name[16];

    for (size_t skip = (turn + (size_t)test_rank) % lane_memory_kinds(); skip > 0; skip--) {
        list += strcspn(list, ",") + 1;
    }
    snprintf(name, sizeof(name), "%.*s", (int)strcspn(list, ","), list);
    return test_buffer_alloc(test_memory_from_name(name), size, offset);
}

void lane_expect_same(const test_buffer_t *buffer, const test_buffer_t *reference)
{
    uint8_t *actual = test_buffer_snapshot(buffer);
    uint8_t *expected = test_buffer_snapshot(reference);

    test_bytes_expect(actual, expected, reference->size);
    free(expected);
    free(actual);
}

MPI_Datatype lane_spread_int(int spread)
{
    MPI_Datatype type = MPI_DATATYPE_NULL;

    MPI_Type_create_resized(MPI_INT, 0, spread * (MPI_Aint)sizeof(int), &type);
    MPI_Type_commit(&type);
    return type;
}

void lane_shift(const lane_t *lane, const test_buffer_t *out, const test_buffer_t *in, size_t size,
                int tag)
{
    MPI_Request requests[2];

    CHECK_MPI(MPIX_Irecv_enqueue(in->data, (int)in->size, MPI_BYTE, lane->previous, tag, lane->comm,
                                 &requests[0]));
    CHECK_MPI(MPIX_Isend_enqueue(out->data, (int)size, MPI_BYTE, lane->next, tag, lane->comm,
                                 &requests[1]));
    CHECK_MPI(MPIX_Waitall_enqueue(2, requests, MPI_STATUSES_IGNORE));
    CHECK(requests[0] == MPI_REQUEST_NULL && requests[1] == MPI_REQUEST_NULL);
}

void lane_expect_status(const MPI_Status *status, int source, int tag, size_t size)
{
    int count = -1;

    MPI_Get_count(status, MPI_BYTE, &count);
    CHECK_EQ(status->MPI_SOURCE, source);
    CHECK_EQ(status->MPI_TAG, tag);
    CHECK_EQ(count, size);
}

uint64_t lane_seed(int rank, size_t number)
{
    return (uint64_t)(rank + 1) << 32 | number;
}
