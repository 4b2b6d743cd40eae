/* One verified message between two ranks. Options: size=BYTES, sender=RANK, from=KIND, to=KIND. */
#include "config.h"

#include "support/job.h"

#include <stdio.h>

static void one_message(void)
{
    const size_t size = test_number_option("size", 1);
    const bool sends = test_rank == (int)test_number_option("sender", 0);
    const test_memory_t kind = test_memory_from_name(test_option(sends ? "from" : "to", "host"));
    test_buffer_t buffer = test_buffer_alloc(kind, size, 0);

    if (sends) {
        test_buffer_fill(&buffer, size, size);
        MPI_Send(buffer.data, (int)size, MPI_BYTE, 1 - test_rank, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(buffer.data, (int)size, MPI_BYTE, 1 - test_rank, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
        test_buffer_expect(&buffer, size, size);
        puts("the message arrived");
    }
    test_buffer_free(&buffer);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {{"one_message", one_message}};

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
