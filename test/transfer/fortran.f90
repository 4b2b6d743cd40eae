! Requests, persistent requests, matched probes and a reduction through the Fortran bindings.
program fortran
    use mpi
    implicit none
    integer, parameter :: sizes(3) = [1, 2000, 300000]
    integer, allocatable, asynchronous :: sent(:), received(:)
    integer :: rank, ranks, left, right, round, n, i, total, message, ierror
    integer :: requests(2), statuses(MPI_STATUS_SIZE, 2)

    call MPI_Init(ierror)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierror)
    left = mod(rank + ranks - 1, ranks)
    right = mod(rank + 1, ranks)

    do round = 1, size(sizes)
        n = sizes(round)
        allocate (sent(n), received(0:n + 1))
        sent = [(i*ranks + rank, i=1, n)]
        received = -1

        call MPI_Irecv(received(1), n, MPI_INTEGER, MPI_ANY_SOURCE, round, MPI_COMM_WORLD, &
                       requests(1), ierror)
        call MPI_Isend(sent, n, MPI_INTEGER, right, round, MPI_COMM_WORLD, requests(2), ierror)
        call MPI_Waitall(2, requests, statuses, ierror)
        call verify_and_clear()

        call MPI_Send_init(sent, n, MPI_INTEGER, right, round, MPI_COMM_WORLD, requests(2), ierror)
        call MPI_Start(requests(2), ierror)
        call MPI_Mprobe(left, MPI_ANY_TAG, MPI_COMM_WORLD, message, statuses(:, 1), ierror)
        call MPI_Mrecv(received(1), n, MPI_INTEGER, message, statuses(:, 1), ierror)
        call MPI_Wait(requests(2), MPI_STATUS_IGNORE, ierror)
        call MPI_Request_free(requests(2), ierror)
        call verify_and_clear()
        deallocate (sent, received)
    end do

    call MPI_Allreduce(rank, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
    if (total /= ranks*(ranks - 1)/2) error stop "wrong sum"
    call MPI_Finalize(ierror)

contains

    subroutine verify_and_clear()
        if (statuses(MPI_SOURCE, 1) /= left) error stop "wrong source"
        if (statuses(MPI_TAG, 1) /= round) error stop "wrong tag"
        if (any(received(1:n) /= sent - rank + left)) error stop "wrong data"
        if (received(0) /= -1 .or. received(n + 1) /= -1) error stop "a guard was written"
        received = -1
    end subroutine
end program
