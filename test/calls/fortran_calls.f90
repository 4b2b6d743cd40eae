! The calls of counted_calls.c from Fortran, through mpif.h and both modules, and two collectives.
subroutine shift_with_f08(data, to, from)
    use mpi_f08
    implicit none
    integer :: data(16)
    integer, intent(in) :: to, from

    call MPI_Sendrecv_replace(data, 16, MPI_INTEGER, to, 0, from, 0, MPI_COMM_WORLD, &
                              MPI_STATUS_IGNORE)
end subroutine

subroutine unpack_with_header(packed, data)
    implicit none
    include 'mpif.h'
    integer :: packed(16), data(16), position, error

    position = 0
    call MPI_Unpack(packed, 64, position, data, 16, MPI_INTEGER, MPI_COMM_WORLD, error)
end subroutine

program fortran_calls
    use, intrinsic :: iso_c_binding
    use mpi
    implicit none
    interface
        subroutine counted_allocate(first, second) bind(c)
            import :: c_ptr
            type(c_ptr), intent(out) :: first, second
        end subroutine
        subroutine counted_verify() bind(c)
        end subroutine
    end interface
    type(c_ptr) :: first_address, second_address
    integer, pointer, contiguous :: first(:), second(:)
    integer :: rank, ranks, position, file, request, error
    integer(MPI_OFFSET_KIND) :: offset

    call MPI_Init(error)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
    call counted_allocate(first_address, second_address)
    call c_f_pointer(first_address, first, [16])
    call c_f_pointer(second_address, second, [16])

    call MPI_Iallreduce(first, second, 16, MPI_INTEGER, MPI_BXOR, MPI_COMM_WORLD, request, error)
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)
    call shift_with_f08(first, modulo(rank - 1, ranks), modulo(rank + 1, ranks))
    position = 0
    call MPI_Pack(first, 16, MPI_INTEGER, second, 64, position, MPI_COMM_WORLD, error)
    call MPI_Allreduce(MPI_IN_PLACE, second, 16, MPI_INTEGER, MPI_MAX, MPI_COMM_SELF, error)

    call MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL, error)
    call MPI_File_open(MPI_COMM_WORLD, 'counted.data', MPI_MODE_CREATE + MPI_MODE_RDWR, &
                       MPI_INFO_NULL, file, error)
    offset = rank * 64
    call MPI_File_write_at(file, offset, second, 16, MPI_INTEGER, MPI_STATUS_IGNORE, error)
    call MPI_Reduce_local(second, first, 16, MPI_INTEGER, MPI_BXOR, error)
    call MPI_File_iread_at(file, offset, first, 16, MPI_INTEGER, request, error)
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)
    call MPI_File_close(file, error)
    call MPI_Reduce_local(first, second, 16, MPI_INTEGER, MPI_BXOR, error)
    call unpack_with_header(first, second)

    call counted_verify()
    call MPI_Finalize(error)
end program
