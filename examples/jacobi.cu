/*
 * Jacobi's method for Laplace's equation, with the halo exchange inside the sweep's kernel. Each
 * rank has EDGE x EDGE unknowns, and the ranks' squares lie one above the other. The program then
 * repeats the sweeps with ordinary messages, and compares the bits.
 *
 *     nvcc -ccbin mpicxx -arch=native -o jacobi jacobi.cu $(pkg-config --cflags --libs smipc)
 *     smipc-run --mps -n 4 ./jacobi [EDGE [STEPS]]
 */
#include <mpi.h>
#include <smipc_device.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#define CUDA(call) require((call) == cudaSuccess, #call)

constexpr int WIDTH = 256; /* of a block, and of a partition */
constexpr int GRAPH_STEPS = 10;

/* `edge` rows of `edge` cells, between two rows of halo. Each pair is for the top and the bottom.
 */
struct Grid {
    int edge;
    double *cells;
    MPIX_Prequest halo[2];
    MPIX_Prequest border[2];
};

static void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "jacobi: %s failed (CUDA: %s)\n", what,
                cudaGetErrorName(cudaGetLastError()));
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

/* The left wall is hot, and the others are cold. */
static __device__ double relax(const Grid &from, const Grid &to, int row)
{
    const int column = blockIdx.x * WIDTH + threadIdx.x;
    const double *cell = &from.cells[row * from.edge + column];
    const double left = column > 0 ? cell[-1] : 1;
    const double right = column < from.edge - 1 ? cell[1] : 0;

    return to.cells[row * to.edge + column] =
               0.25 * (left + right + cell[-from.edge] + cell[from.edge]);
}

static __global__ void plain_sweep(const __grid_constant__ Grid from,
                                   const __grid_constant__ Grid to)
{
    relax(from, to, blockIdx.y + 1);
}

/* The blocks of the two borders run first, so the others hide their waits. */
static __global__ void __launch_bounds__(WIDTH, 4)
    fused_sweep(const __grid_constant__ Grid from, const __grid_constant__ Grid to)
{
    const int side = blockIdx.y;
    const int partition = blockIdx.x;

    if (side >= 2) {
        relax(from, to, blockIdx.y);
        return;
    }
    MPIX_Pwait_block(partition, from.halo[side]);

    double *theirs = static_cast<double *>(MPIX_Paddress_block(partition, to.border[side]));
    const double value = relax(from, to, side == 0 ? 1 : from.edge);

    if (theirs != nullptr) {
        theirs[threadIdx.x] = value;
        MPIX_Pnotify_block(partition, to.border[side]);
    } else {
        MPIX_Pready_block(partition, to.border[side]);
    }
    MPIX_Pstart_block(partition, from.halo[side]); /* the next step but one may overwrite it */
}

static __global__ void start_halos(const __grid_constant__ Grid grid)
{
    MPIX_Pstart_block(blockIdx.x, grid.halo[blockIdx.y]);
}

static __global__ void await_halos(const __grid_constant__ Grid grid)
{
    MPIX_Pwait_block(blockIdx.x, grid.halo[blockIdx.y]);
}

static double *halo_of(const Grid &grid, int side)
{
    return grid.cells + (side == 0 ? 0 : grid.edge + 1) * grid.edge;
}

static double *border_of(const Grid &grid, int side)
{
    return grid.cells + (side == 0 ? 1 : grid.edge) * grid.edge;
}

static size_t bytes_of(const Grid &grid)
{
    return sizeof(double) * grid.edge * (grid.edge + 2);
}

static void clear(const Grid *grids)
{
    CUDA(cudaMemset(grids[0].cells, 0, bytes_of(grids[0])));
    CUDA(cudaMemset(grids[1].cells, 0, bytes_of(grids[1])));
    CUDA(cudaDeviceSynchronize());
}

static std::vector<double> download(const Grid &grid)
{
    std::vector<double> cells(bytes_of(grid) / sizeof(double));

    CUDA(cudaMemcpy(cells.data(), grid.cells, bytes_of(grid), cudaMemcpyDeviceToHost));
    return cells;
}

/* Returns the seconds for a step. The result is in the first grid. */
static double solve_fused(Grid *grids, const int *neighbours, int steps)
{
    const int partitions = grids[0].edge / WIDTH;
    MPI_Request halos[2][2];
    MPI_Request borders[2][2];
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t executable;

    for (int i = 0; i < 4; i++) {
        const int grid = i / 2, side = i % 2;

        MPI_Precv_init(halo_of(grids[grid], side), partitions, WIDTH, MPI_DOUBLE, neighbours[side],
                       grid, MPI_COMM_WORLD, MPI_INFO_NULL, &halos[grid][side]);
        MPI_Psend_init(border_of(grids[grid], side), partitions, WIDTH, MPI_DOUBLE,
                       neighbours[side], grid, MPI_COMM_WORLD, MPI_INFO_NULL, &borders[grid][side]);
    }
    for (int i = 0; i < 4; i++) {
        MPIX_Prequest_create(halos[i / 2][i % 2], MPI_INFO_NULL, &grids[i / 2].halo[i % 2]);
        MPIX_Prequest_create(borders[i / 2][i % 2], MPI_INFO_NULL, &grids[i / 2].border[i % 2]);
    }

    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int step = 0; step < GRAPH_STEPS; step++) {
        fused_sweep<<<dim3(partitions, grids[0].edge), WIDTH, 0, stream>>>(grids[step % 2],
                                                                           grids[1 - step % 2]);
    }
    CUDA(cudaStreamEndCapture(stream, &graph));
    CUDA(cudaGraphInstantiateWithFlags(&executable, graph, 0));
    start_halos<<<dim3(partitions, 2), WIDTH, 0, stream>>>(grids[1]);
    CUDA(cudaStreamSynchronize(stream));
    MPI_Barrier(MPI_COMM_WORLD);

    const double start = MPI_Wtime();

    for (int step = 0; step < steps; step += GRAPH_STEPS) {
        CUDA(cudaGraphLaunch(executable, stream));
    }
    CUDA(cudaStreamSynchronize(stream));

    const double seconds = MPI_Wtime() - start;

    await_halos<<<dim3(partitions, 2), WIDTH, 0, stream>>>(grids[0]);
    CUDA(cudaStreamSynchronize(stream));
    CUDA(cudaGraphExecDestroy(executable));
    CUDA(cudaGraphDestroy(graph));
    CUDA(cudaStreamDestroy(stream));
    for (int i = 0; i < 4; i++) {
        MPIX_Prequest_free(&grids[i / 2].halo[i % 2]); /* which raises a kernel's error */
        MPIX_Prequest_free(&grids[i / 2].border[i % 2]);
        MPI_Request_free(&halos[i / 2][i % 2]);
        MPI_Request_free(&borders[i / 2][i % 2]);
    }
    return seconds / steps;
}

static double solve_plainly(const Grid *grids, const int *neighbours, int steps)
{
    const int edge = grids[0].edge;
    const double start = MPI_Wtime();

    for (int step = 0; step < steps; step++) {
        const Grid &to = grids[1 - step % 2];

        plain_sweep<<<dim3(edge / WIDTH, edge), WIDTH>>>(grids[step % 2], to);
        CUDA(cudaDeviceSynchronize());
        for (int side = 0; side < 2; side++) {
            MPI_Sendrecv(border_of(to, side), edge, MPI_DOUBLE, neighbours[side], 0,
                         halo_of(to, 1 - side), edge, MPI_DOUBLE, neighbours[1 - side], 0,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    }
    return (MPI_Wtime() - start) / steps;
}

static void choose_gpu(void)
{
    MPI_Comm node;
    int local_rank = 0;
    int gpus = 0;

    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &local_rank);
    MPI_Comm_free(&node);
    CUDA(cudaGetDeviceCount(&gpus));
    CUDA(cudaSetDevice(local_rank % gpus));
}

int main(int argc, char **argv)
{
    int rank = 0;
    int ranks = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    const int edge = argc > 1 ? atoi(argv[1]) : 1024;
    const int steps = argc > 2 ? atoi(argv[2]) : 1000;

    if (edge <= 0 || edge > 32768 || edge % WIDTH != 0 || steps <= 0 || steps % GRAPH_STEPS != 0) {
        if (rank == 0) {
            fprintf(stderr, "usage: jacobi [EDGE [STEPS]], multiples of %d (to 32768) and of %d\n",
                    WIDTH, GRAPH_STEPS);
        }
        MPI_Finalize();
        return 2;
    }
    choose_gpu();

    const int neighbours[] = {rank > 0 ? rank - 1 : MPI_PROC_NULL,
                              rank < ranks - 1 ? rank + 1 : MPI_PROC_NULL};
    Grid grids[2] = {};

    for (Grid &grid : grids) {
        grid.edge = edge;
        CUDA(cudaMalloc(&grid.cells, bytes_of(grid)));
    }
    clear(grids);

    const double fused = solve_fused(grids, neighbours, steps);
    const std::vector<double> result = download(grids[0]);

    clear(grids);

    const double plain = solve_plainly(grids, neighbours, steps);
    int is_same = result == download(grids[0]);

    MPI_Allreduce(MPI_IN_PLACE, &is_same, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    if (rank == 0) {
        printf("%.1f us a step fused, %.1f with ordinary messages; the results %s\n", fused * 1e6,
               plain * 1e6, is_same ? "are the same" : "DIFFER");
    }
    CUDA(cudaFree(grids[0].cells));
    CUDA(cudaFree(grids[1].cells));
    MPI_Finalize();
    return is_same ? 0 : 1;
}
