check_PROGRAMS += test/install/descriptors
test_install_descriptors_CPPFLAGS = $(TEST_CPPFLAGS)
test_install_descriptors_LDADD = src/libengine.la $(TEST_LDADD)

# detect is built here only so that warnings and lint reach it; the cases build their own.
check_PROGRAMS += test/install/project/detect
test_install_project_detect_CPPFLAGS = $(MPI_CFLAGS)
test_install_project_detect_LDADD = $(MPI_LIBS)

check_PROGRAMS += test/install/memory_kinds
test_install_memory_kinds_CPPFLAGS = $(MPI_CFLAGS)
test_install_memory_kinds_LDADD = $(MPI_LIBS)

check_PROGRAMS += test/install/grown_class
test_install_grown_class_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CPPFLAGS) $(UCX_CPPFLAGS)
test_install_grown_class_LDADD = $(MPI_LIBS) -ldl

check_LTLIBRARIES += test/install/ptracer_log.la
test_install_ptracer_log_la_SOURCES = test/install/ptracer_log.c
test_install_ptracer_log_la_LDFLAGS = $(TEST_MODULE_LDFLAGS)
test_install_ptracer_log_la_LIBADD = -ldl

check_LTLIBRARIES += test/install/other_open_mpi.la
test_install_other_open_mpi_la_SOURCES = test/install/other_open_mpi.c
test_install_other_open_mpi_la_CPPFLAGS = $(MPI_CFLAGS)
test_install_other_open_mpi_la_LDFLAGS = $(TEST_MODULE_LDFLAGS)
test_install_other_open_mpi_la_LIBADD = $(MPI_LIBS)

EXTRA_DIST += \
    test/install/cases.py \
    test/install/common.py \
    test/install/conda.py \
    test/install/conda_job.py \
    test/install/configure.py \
    test/install/detection.py \
    test/install/launcher.py \
    test/install/mismatch.py \
    test/install/mps.py \
    test/install/one-node-slurm \
    test/install/packages.py \
    test/install/plugin.py \
    test/install/project/CMakeLists.txt \
    test/install/project/GNUmakefile \
    test/install/project/ranks.f90 \
    test/install/site_mpi.py \
    test/install/smipc_exec.py \
    test/install/users.py \
    test/install/wrappers.py
