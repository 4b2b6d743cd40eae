/* Has the name of the library of MPI's standard ABI, which is all that smipc looks at. */
const int mock_of_standard_abi = 1;
