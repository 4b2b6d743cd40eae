/* counted_main() in a program that is linked to MPI. */
#include "coll/counted_calls.h"

int main(void)
{
    return counted_main();
}
