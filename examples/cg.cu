/*
 * Conjugate gradient for Poisson's equation, with its halos and dot products in a CUDA graph. Each
 * rank has EDGE x EDGE unknowns, and the ranks' squares lie one above the other.
 *
 *     nvcc -ccbin mpicxx -arch=native -o cg cg.cu $(pkg-config --cflags --libs smipc)
 *     smipc-run -n 4 ./cg [EDGE]
 */
#include <mpi.h>
#include <smipc.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <utility>
#include <vector>

#define CUDA(call) require((call) == cudaSuccess, #call)

constexpr int THREADS = 256;
constexpr int GRAPH_STEPS = 10;
constexpr double TOLERANCE = 1e-8; /* of the residual, relative to the right side */

/* A vector has `edge` rows of `edge` doubles, between two rows of halo. */
struct Solver {
    int edge;
    double *x, *r, *p, *q; /* the solution, the residual, the direction, and its Laplacian */
    double *row_sums;
    double *pq, *rr, *next_rr; /* dot products, which stay on the GPU */
};

static void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "cg: %s failed (CUDA: %s)\n", what, cudaGetErrorName(cudaGetLastError()));
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

/* Adds in a fixed order, so that every run gives the same bits. */
static __device__ void block_sum(double own, double *total)
{
    __shared__ double sums[THREADS];
    sums[threadIdx.x] = own;
    for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) {
            sums[threadIdx.x] += sums[threadIdx.x + half];
        }
    }
    if (threadIdx.x == 0) {
        *total = sums[0];
    }
}

/* The steps that a graph makes after the exact solution must not divide by zero. */
static __device__ double ratio(double numerator, double denominator)
{
    return denominator > 0 ? numerator / denominator : 0;
}

static __global__ void sum_rows(Solver s, double *total)
{
    double sum = 0;
    for (int row = threadIdx.x; row < s.edge; row += blockDim.x) {
        sum += s.row_sums[row];
    }
    block_sum(sum, total);
}

/* q = A v, and each row's share of v . q. This kernel and the next two have a block for each row.
 */
static __global__ void multiply(Solver s, const double *v)
{
    double sum = 0;
    for (int column = threadIdx.x; column < s.edge; column += blockDim.x) {
        const int i = (blockIdx.x + 1) * s.edge + column;
        const double left = column > 0 ? v[i - 1] : 0;
        const double right = column < s.edge - 1 ? v[i + 1] : 0;
        s.q[i] = 4 * v[i] - left - right - v[i - s.edge] - v[i + s.edge];
        sum += v[i] * s.q[i];
    }
    block_sum(sum, &s.row_sums[blockIdx.x]);
}

static __global__ void descend(Solver s)
{
    const double alpha = ratio(*s.rr, *s.pq);
    double sum = 0;
    for (int column = threadIdx.x; column < s.edge; column += blockDim.x) {
        const int i = (blockIdx.x + 1) * s.edge + column;
        s.x[i] += alpha * s.p[i];
        s.r[i] -= alpha * s.q[i];
        sum += s.r[i] * s.r[i];
    }
    block_sum(sum, &s.row_sums[blockIdx.x]);
}

static __global__ void turn(Solver s)
{
    const double beta = ratio(*s.next_rr, *s.rr);
    for (int column = threadIdx.x; column < s.edge; column += blockDim.x) {
        const int i = (blockIdx.x + 1) * s.edge + column;
        s.p[i] = s.r[i] + beta * s.p[i];
    }
}

/* None of the next three functions waits: each call takes effect when the stream reaches it. */
static void enqueue_product(const Solver &s, double *v, cudaStream_t stream, MPI_Comm comm)
{
    int rank, ranks;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &ranks);
    const int above = rank > 0 ? rank - 1 : MPI_PROC_NULL;
    const int below = rank < ranks - 1 ? rank + 1 : MPI_PROC_NULL;
    const int n = s.edge;
    MPI_Request requests[4];
    MPIX_Irecv_enqueue(v, n, MPI_DOUBLE, above, 0, comm, &requests[0]);
    MPIX_Irecv_enqueue(v + (n + 1) * n, n, MPI_DOUBLE, below, 0, comm, &requests[1]);
    MPIX_Isend_enqueue(v + n, n, MPI_DOUBLE, above, 0, comm, &requests[2]);
    MPIX_Isend_enqueue(v + n * n, n, MPI_DOUBLE, below, 0, comm, &requests[3]);
    MPIX_Waitall_enqueue(4, requests, MPI_STATUSES_IGNORE);
    multiply<<<n, THREADS, 0, stream>>>(s, v);
}

static void enqueue_sum(const Solver &s, double *total, cudaStream_t stream, MPI_Comm comm)
{
    sum_rows<<<1, THREADS, 0, stream>>>(s, total);
    MPIX_Allreduce_enqueue(MPI_IN_PLACE, total, 1, MPI_DOUBLE, MPI_SUM, comm);
}

static void enqueue_step(Solver &s, cudaStream_t stream, MPI_Comm comm)
{
    enqueue_product(s, s.p, stream, comm);
    enqueue_sum(s, s.pq, stream, comm);
    descend<<<s.edge, THREADS, 0, stream>>>(s);
    enqueue_sum(s, s.next_rr, stream, comm);
    turn<<<s.edge, THREADS, 0, stream>>>(s);
    std::swap(s.rr, s.next_rr); /* GRAPH_STEPS is even, so a graph ends as it began */
}

static double *filled(size_t count, double value, cudaStream_t stream)
{
    const std::vector<double> values(count, value);
    const size_t bytes = count * sizeof(double);
    double *array;
    CUDA(cudaMalloc(&array, bytes));
    CUDA(cudaMemcpyAsync(array, values.data(), bytes, cudaMemcpyHostToDevice, stream));
    CUDA(cudaStreamSynchronize(stream));
    return array;
}

static std::vector<double> fetch(const double *array, size_t count, cudaStream_t stream)
{
    std::vector<double> values(count);
    CUDA(cudaStreamSynchronize(stream));
    CUDA(cudaMemcpy(values.data(), array, count * sizeof(double), cudaMemcpyDeviceToHost));
    return values;
}

int main(int argc, char **argv)
{
    int rank, ranks, gpus;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    const int edge = argc > 1 ? atoi(argv[1]) : 1024;
    if (edge < 1 || edge > 16384) {
        fprintf(stderr, "usage: cg [EDGE], from 1 to 16384\n");
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    CUDA(cudaGetDeviceCount(&gpus));
    CUDA(cudaSetDevice(rank % gpus));

    /* A communicator whose enqueued calls go to the stream. */
    cudaStream_t stream;
    MPI_Info info;
    MPIX_Stream mpi_stream;
    MPI_Comm comm;
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    MPI_Info_create(&info);
    MPI_Info_set(info, "type", "cudaStream_t");
    MPIX_Info_set_hex(info, "value", &stream, sizeof(stream));
    MPIX_Stream_create(info, &mpi_stream);
    MPIX_Stream_comm_create(MPI_COMM_WORLD, mpi_stream, &comm);
    MPI_Info_free(&info);

    /* The right side is 1, and x starts at 0. Outside the ranks' squares every vector is 0. */
    const size_t inner = size_t(edge) * edge;
    const double unknowns = double(inner) * ranks;
    Solver s = {edge};
    for (double **vector : {&s.x, &s.p, &s.q}) {
        *vector = filled(inner + 2 * edge, 0, stream);
    }
    s.r = filled(inner + 2 * edge, 1, stream);
    CUDA(cudaMemcpyAsync(s.p + edge, s.r, inner * sizeof(double), cudaMemcpyDefault, stream));
    s.row_sums = filled(edge, 0, stream);
    for (double **product : {&s.pq, &s.rr, &s.next_rr}) {
        *product = filled(1, unknowns, stream);
    }

    cudaGraph_t graph;
    cudaGraphExec_t steps;
    CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int i = 0; i < GRAPH_STEPS; i++) {
        enqueue_step(s, stream, comm);
    }
    CUDA(cudaStreamEndCapture(stream, &graph));
    CUDA(cudaGraphInstantiateWithFlags(&steps, graph, 0));

    /* Every rank reads the same sum, so all leave the loop together. */
    int count = 0;
    const double start = MPI_Wtime();
    do {
        CUDA(cudaGraphLaunch(steps, stream));
        count += GRAPH_STEPS;
    } while (fetch(s.rr, 1, stream)[0] > TOLERANCE * TOLERANCE * unknowns && count < unknowns);
    const double seconds = MPI_Wtime() - start;

    /* The solution's own residual, by calls outside the graph. */
    double squares = 0;
    enqueue_product(s, s.x, stream, comm);
    CUDA(cudaGetLastError());
    for (const double product : fetch(s.q + edge, inner, stream)) {
        squares += (1 - product) * (1 - product);
    }
    MPI_Allreduce(MPI_IN_PLACE, &squares, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    const double residual = std::sqrt(squares / unknowns);
    if (rank == 0) {
        printf("%d steps of %.1f us; residual %.3e\n", count, seconds / count * 1e6, residual);
    }

    /* The graph goes before the communicator and the buffers that it uses. */
    CUDA(cudaGraphExecDestroy(steps));
    CUDA(cudaGraphDestroy(graph));
    MPI_Comm_free(&comm);
    MPIX_Stream_free(&mpi_stream);
    for (double *array : {s.x, s.r, s.p, s.q, s.row_sums, s.pq, s.rr, s.next_rr}) {
        CUDA(cudaFree(array));
    }
    CUDA(cudaStreamDestroy(stream));
    MPI_Finalize();
    return residual < 1000 * TOLERANCE ? 0 : 1; /* rounding makes it drift from the steps' own */
}
