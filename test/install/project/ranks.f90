program ranks
    use mpi
    implicit none
    integer :: total, error

    call MPI_Init(error)
    call MPI_Allreduce(1, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
    print '(a, i0)', 'ranks ', total
    call MPI_Finalize(error)
end program
