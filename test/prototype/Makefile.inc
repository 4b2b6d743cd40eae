# The engine with the examples of docs/prototyping.md: for each, one more file and one more row.
check_LTLIBRARIES += test/prototype/libsmipc.la
test_prototype_libsmipc_la_SOURCES = \
    test/prototype/bcopy_protocol.c test/prototype/chain_algorithm.c \
    test/prototype/one_gpu_algorithm.c test/prototype/socket_lane.c
nodist_test_prototype_libsmipc_la_SOURCES = \
    test/prototype/algorithms.c test/prototype/lanes.c test/prototype/protocols.c
if HAVE_CUDA
test_prototype_libsmipc_la_SOURCES += test/prototype/memcpy_engine.c
nodist_test_prototype_libsmipc_la_SOURCES += test/prototype/copy_engines.c
endif
test_prototype_libsmipc_la_CPPFLAGS = $(engine_cppflags)
test_prototype_libsmipc_la_CFLAGS = $(engine_cflags)
test_prototype_libsmipc_la_LDFLAGS = $(engine_ldflags) -rpath $(abs_builddir)
test_prototype_libsmipc_la_LIBADD = src/libengine.la

# The engine looks for its UCX module beside itself.
check_DATA += test/prototype/.libs/smipc_ucx.so
test/prototype/.libs/smipc_ucx.so: src/smipc_ucx.la test/prototype/libsmipc.la
	$(AM_V_GEN)$(MKDIR_P) $(@D) && ln -sf ../../../src/.libs/smipc_ucx.so $@

# $(call add_row,ROW,AFTER) copies a table with one more row.
add_row = $(AM_V_GEN)$(MKDIR_P) $(@D) && sed 's/^ *X($(2))/& X($(1))/' $< > $@

test/prototype/algorithms.c: src/coll/algorithms/table.c
	$(call add_row,one_gpu,one_shot)
	$(AM_V_at)sed -i 's/^ *X(tree_broadcast)/& X(chain)/' $@
test/prototype/lanes.c: src/lane/table.c
	$(call add_row,socket,self)
test/prototype/protocols.c: src/p2p/protocols/table.c
	$(call add_row,bcopy,device_eager)
test/prototype/copy_engines.c: src/gpu/cuda/exec/copy_engines/table.c
	$(call add_row,memcpy,dma)

CLEANFILES += $(nodist_test_prototype_libsmipc_la_SOURCES)
EXTRA_DIST += test/prototype/cases.py
