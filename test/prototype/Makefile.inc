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
# Under other names, since whoever follows the page has the same examples in the engine itself.
example_symbols = algorithm_chain algorithm_one_gpu copy_engine_memcpy lane_socket protocol_bcopy
test_prototype_libsmipc_la_CPPFLAGS = $(engine_cppflags) \
    $(foreach symbol,$(example_symbols),-Dsmipc_$(symbol)=example_$(symbol))
test_prototype_libsmipc_la_CFLAGS = $(engine_cflags)
test_prototype_libsmipc_la_LDFLAGS = $(engine_ldflags) -rpath $(abs_builddir)
test_prototype_libsmipc_la_LIBADD = src/libengine.la

# The engine looks for its UCX module beside itself.
check_DATA += test/prototype/.libs/smipc_ucx.so
test/prototype/.libs/smipc_ucx.so: src/smipc_ucx.la test/prototype/libsmipc.la
	$(AM_V_GEN)$(MKDIR_P) $(@D) && ln -sf ../../../src/.libs/smipc_ucx.so $@

# $(call add_row,ROW,AFTER) is the sed script that adds a row to a table, or moves it if it is there.
add_row = -e 's/X($(1))//' -e 's/^ *X($(2))/& X($(1))/'
copy_table = $(AM_V_GEN)$(MKDIR_P) $(@D) && sed $< > $@

test/prototype/algorithms.c: src/coll/algorithms/table.c
	$(copy_table) $(call add_row,one_gpu,one_shot) $(call add_row,chain,tree_broadcast)
test/prototype/lanes.c: src/lane/table.c
	$(copy_table) $(call add_row,socket,self)
test/prototype/protocols.c: src/p2p/protocols/table.c
	$(copy_table) $(call add_row,bcopy,device_eager)
test/prototype/copy_engines.c: src/gpu/cuda/exec/copy_engines/table.c
	$(copy_table) $(call add_row,memcpy,dma)

CLEANFILES += $(nodist_test_prototype_libsmipc_la_SOURCES)
EXTRA_DIST += test/prototype/cases.py test/prototype/in_tree.py test/prototype/page.py
