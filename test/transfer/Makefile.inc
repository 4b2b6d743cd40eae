check_LTLIBRARIES += test/transfer/libtransfer.la
test_transfer_libtransfer_la_CPPFLAGS = $(TEST_CPPFLAGS)
test_transfer_libtransfer_la_SOURCES = \
    test/transfer/batch.c test/transfer/batch.h \
    test/transfer/layouts.c test/transfer/layouts.h \
    test/transfer/slots.c test/transfer/slots.h
TRANSFER_LDADD = test/transfer/libtransfer.la $(TEST_LDADD)

check_LTLIBRARIES += test/transfer/mca_accelerator_mock.la
test_transfer_mca_accelerator_mock_la_SOURCES = test/transfer/mock_accelerator.c
test_transfer_mca_accelerator_mock_la_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CPPFLAGS)
test_transfer_mca_accelerator_mock_la_LDFLAGS = $(TEST_MODULE_LDFLAGS)

check_LTLIBRARIES += test/transfer/sandbox.la
test_transfer_sandbox_la_LDFLAGS = $(TEST_MODULE_LDFLAGS)
test_transfer_sandbox_la_LIBADD = -ldl

check_LTLIBRARIES += test/transfer/unordered.la
test_transfer_unordered_la_CPPFLAGS = $(AM_CPPFLAGS) $(UCX_CPPFLAGS)
test_transfer_unordered_la_LDFLAGS = $(TEST_MODULE_LDFLAGS)
test_transfer_unordered_la_LIBADD = -ldl

check_PROGRAMS += test/transfer/bursts
test_transfer_bursts_CPPFLAGS = $(TEST_CPPFLAGS)
test_transfer_bursts_LDADD = $(TRANSFER_LDADD)

check_PROGRAMS += test/transfer/communicators
test_transfer_communicators_CPPFLAGS = $(TEST_CPPFLAGS)
test_transfer_communicators_LDADD = $(TRANSFER_LDADD)

check_PROGRAMS += test/transfer/datatypes
test_transfer_datatypes_CPPFLAGS = $(TEST_CPPFLAGS)
test_transfer_datatypes_LDADD = $(TRANSFER_LDADD)

check_PROGRAMS += test/transfer/dynamic
test_transfer_dynamic_CPPFLAGS = $(TEST_CPPFLAGS)
test_transfer_dynamic_LDADD = $(TRANSFER_LDADD)

check_PROGRAMS += test/transfer/endings
test_transfer_endings_CPPFLAGS = $(TEST_CPPFLAGS)
test_transfer_endings_LDADD = $(TRANSFER_LDADD)

check_PROGRAMS += test/transfer/huge
test_transfer_huge_CPPFLAGS = $(TEST_CPPFLAGS)
test_transfer_huge_LDADD = $(TRANSFER_LDADD)

check_PROGRAMS += test/transfer/lookups
test_transfer_lookups_CPPFLAGS = $(TEST_CPPFLAGS)
test_transfer_lookups_LDADD = $(TRANSFER_LDADD)
test_transfer_lookups_LDFLAGS = -export-dynamic

check_PROGRAMS += test/transfer/matching
test_transfer_matching_CPPFLAGS = $(TEST_CPPFLAGS)
test_transfer_matching_LDADD = $(TRANSFER_LDADD)

check_PROGRAMS += test/transfer/mixed_memory
test_transfer_mixed_memory_CPPFLAGS = $(TEST_CPPFLAGS)
test_transfer_mixed_memory_LDADD = $(TEST_LDADD)

check_PROGRAMS += test/transfer/modes
test_transfer_modes_CPPFLAGS = $(TEST_CPPFLAGS)
test_transfer_modes_LDADD = $(TRANSFER_LDADD)

check_PROGRAMS += test/transfer/mpi4
test_transfer_mpi4_CPPFLAGS = $(TEST_CPPFLAGS)
test_transfer_mpi4_LDADD = $(TRANSFER_LDADD)

check_PROGRAMS += test/transfer/reconnect
test_transfer_reconnect_SOURCES = test/transfer/reconnect.c test/transfer/session.h
test_transfer_reconnect_CPPFLAGS = $(TEST_CPPFLAGS)
test_transfer_reconnect_LDADD = $(TRANSFER_LDADD)

check_PROGRAMS += test/transfer/neighbours
test_transfer_neighbours_CPPFLAGS = $(TEST_CPPFLAGS)
test_transfer_neighbours_LDADD = $(TRANSFER_LDADD)

check_PROGRAMS += test/transfer/pressure
test_transfer_pressure_CPPFLAGS = $(TEST_CPPFLAGS)
test_transfer_pressure_LDADD = $(TRANSFER_LDADD)

check_PROGRAMS += test/transfer/resources
test_transfer_resources_CPPFLAGS = $(TEST_CPPFLAGS)
test_transfer_resources_LDADD = $(TRANSFER_LDADD)

check_PROGRAMS += test/transfer/sizes
test_transfer_sizes_CPPFLAGS = $(TEST_CPPFLAGS)
test_transfer_sizes_LDADD = $(TRANSFER_LDADD)

check_PROGRAMS += test/transfer/small_sends
test_transfer_small_sends_CPPFLAGS = $(TEST_CPPFLAGS)
test_transfer_small_sends_LDADD = $(TRANSFER_LDADD)

check_PROGRAMS += test/transfer/threads
test_transfer_threads_CPPFLAGS = $(TEST_CPPFLAGS)
test_transfer_threads_LDADD = $(TRANSFER_LDADD)

check_PROGRAMS += test/transfer/truncation
test_transfer_truncation_CPPFLAGS = $(TEST_CPPFLAGS)
test_transfer_truncation_LDADD = $(TRANSFER_LDADD)

check_PROGRAMS += test/transfer/ucx_memory
test_transfer_ucx_memory_CPPFLAGS = $(TEST_CPPFLAGS) $(UCX_CPPFLAGS)
test_transfer_ucx_memory_LDADD = $(TRANSFER_LDADD)
test_transfer_ucx_memory_LDFLAGS = -export-dynamic

check_PROGRAMS += test/transfer/ucx_bursts
test_transfer_ucx_bursts_CPPFLAGS = $(TEST_CPPFLAGS)
test_transfer_ucx_bursts_LDADD = $(TRANSFER_LDADD)

if HAVE_CUDA
check_PROGRAMS += test/transfer/gdrcopy
test_transfer_gdrcopy_CPPFLAGS = $(TEST_CPPFLAGS)
test_transfer_gdrcopy_LDADD = $(TRANSFER_LDADD)

check_LTLIBRARIES += test/transfer/mock_gdrcopy.la
test_transfer_mock_gdrcopy_la_CPPFLAGS = $(AM_CPPFLAGS) $(UCX_CPPFLAGS) $(CUDA_CPPFLAGS)
test_transfer_mock_gdrcopy_la_LDFLAGS = $(TEST_MODULE_LDFLAGS)
test_transfer_mock_gdrcopy_la_LIBADD = -ldl
endif

check_PROGRAMS += test/transfer/waits
test_transfer_waits_CPPFLAGS = $(TEST_CPPFLAGS)
test_transfer_waits_LDADD = $(TRANSFER_LDADD)

if HAVE_MPIFC
check_SCRIPTS += test/transfer/fortran
CLEANFILES += test/transfer/fortran
test/transfer/fortran: test/transfer/fortran.f90
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(MPIFC) -o $@ $<
endif

EXTRA_DIST += test/transfer/cases.py test/transfer/faults.py test/transfer/fortran.f90 \
    test/transfer/gdrcopy.py test/transfer/lanes.py test/transfer/two-hosts test/transfer/ucx.py
