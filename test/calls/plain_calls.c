/* counted_main() in a program that is linked to MPI. */
#include "calls/counted_calls.h"

int main(void)
{
    return counted_main();
}
